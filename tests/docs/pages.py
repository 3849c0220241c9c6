"""The manual, parsed as a renderer would."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
NAMES = [
    str(path.relative_to(ROOT))
    for glob in ("*.md", "docs/*.md", "examples/*.md")
    for path in sorted(ROOT.glob(glob))
]


class Block(NamedTuple):
    language: str
    code: str
    line: int


class Row(NamedTuple):
    heading: str
    columns: list[str]
    cells: list[str]


def spans(text):
    """What is in backticks."""
    return re.findall(r"`([^`]+)`", text)


@dataclass
class Page:
    path: Path

    @cached_property
    def tokens(self):
        return MarkdownIt("commonmark").enable("table").parse(self.path.read_text())

    @property
    def inline(self):
        return [child for token in self.tokens for child in token.children or ()]

    @property
    def blocks(self):
        return [
            Block(each.info, each.content, each.map[0] + 1) for each in self.tokens if each.type == "fence"
        ]

    @property
    def links(self):
        return [each.attrs[name] for each in self.inline for name in ("href", "src") if name in each.attrs]

    @cached_property
    def anchors(self):
        """As GitHub makes them."""
        found = []
        for opening, heading in zip(self.tokens, self.tokens[1:], strict=False):
            if opening.type == "heading_open":
                text = "".join(each.content for each in heading.children)
                slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
                repeats = sum(bool(re.fullmatch(rf"{slug}(-\d+)?", each)) for each in found)
                found.append(f"{slug}-{repeats}" if repeats else slug)
        return found

    @cached_property
    def rows(self):
        rows, heading, columns = [], "", []
        for token, inside in zip(self.tokens, self.tokens[1:], strict=False):
            match token.type:
                case "heading_open":
                    heading = inside.content
                case "table_open":
                    columns = []
                case "th_open":
                    columns.append(inside.content)
                case "tr_open" if inside.type == "td_open":
                    rows.append(Row(heading, columns, []))
                case "td_open":
                    rows[-1].cells.append(inside.content)
        return rows


@cache
def page(name):
    return Page(ROOT / name)
