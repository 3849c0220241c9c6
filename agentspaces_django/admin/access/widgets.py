"""Choosing a name from those that are known, or typing one that is not known yet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from django import forms
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator

if TYPE_CHECKING:
    from ...operating.known import Known


Options = list[tuple[str, str]]

_TYPED = "(typed)"


class NameSelect(forms.Select):
    """Its last option shows a text box. `stored` stays on offer even if it is no longer known."""

    def __init__(self, groups: Mapping[str, Options], stored: str = "") -> None:
        self.offered = {"", *(value for options in groups.values() for value, _ in options)}
        if stored not in self.offered:
            groups = {"Not known now": [(stored, stored)], **groups}
            self.offered.add(stored)
        filled = [(title, options) for title, options in groups.items() if options]
        choices: list[Any] = [("", "---------"), *filled, (_TYPED, "Another name…")]
        super().__init__(choices=choices)

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        typed = "" if value is None or value in self.offered else value
        return format_html(
            '<span class="name-select">{} <input type="text" name="{}_typed" value="{}" '
            'aria-label="Another name"></span>',
            super().render(name, _TYPED if typed else value, attrs, renderer),
            name,
            typed,
        )

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return data.get(f"{name}_typed", "") if data.get(name) == _TYPED else data.get(name)


def plain(names: Iterable[str]) -> Options:
    return [(name, name) for name in names]


def agents(known: Known) -> Options:
    return [
        (
            name,
            name
            + (" (live)" if name in known.live else "")
            + (f": {Truncator(card.description).chars(50)}" if card.description else ""),
        )
        for name, card in known.agents.items()
    ]


def whole_peers(known: Known, label: str) -> Options:
    return [(f"{name}/*", label.format(name)) for name in known.peers]


def chip(text: str, tone: str = "") -> SafeString:
    return format_html('<span class="chip {}">{}</span>', tone, text)
