"""Usage as rows, for JSON, terminals and spreadsheets."""

import csv
import io
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from .totals import Usage

FIGURES = (
    "calls",
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "reasoning_tokens",
    "estimated_calls",
    "unpriced_calls",
    "cost",
)

Row = dict[str, Any]


def figures(usage: Usage) -> Row:
    """The cost is text, as JSON's numbers are read as floats."""
    return {name: getattr(usage, name) for name in FIGURES} | {"cost": f"{usage.cost:f}"}


def rows(usage: Usage, by: Sequence[str]) -> list[Row]:
    return [
        {
            name: part.isoformat() if isinstance(part, datetime) else part
            for name, part in zip(by, key if len(by) > 1 else [key], strict=True)
        }
        | figures(each)
        for key, each in usage.breakdown.items()
    ]


def _cell(name: str) -> str:
    """A spreadsheet would run a name that begins like a formula, even after spaces or a full-width sign."""
    name = "".join(each if each.isprintable() else " " for each in name)
    return f"'{name}" if name and not name[0].isalnum() else name


def as_csv(usage: Usage, by: Sequence[str]) -> str:
    text = io.StringIO()
    # Where the separator is a semicolon, one in an unquoted name would start a new cell.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow([*by, *FIGURES])
    for row in rows(usage, by) if by else [figures(usage)]:
        writer.writerow([*(_cell(row[name]) for name in by), *(row[name] for name in FIGURES)])
    return text.getvalue()
