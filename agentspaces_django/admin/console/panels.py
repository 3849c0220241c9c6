"""How features and projects add panels to the overview."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from django.utils.html import conditional_escape, format_html

from ...exceptions import FleetError
from . import live

Draw = Callable[[Any], str]


@dataclass(frozen=True)
class Panel:
    name: str
    title: str
    order: int
    draw: Draw

    @property
    def fragment(self) -> str:
        return f"panel.{self.name}"

    def html(self, user: Any, params: dict[str, str]) -> str:
        try:
            content = conditional_escape(self.draw(user) or "")
        except FleetError as error:
            content = live.note(str(error))
        except Exception as error:
            content = live.failure(f"panel {self.name!r}", error)
        if not content.strip():
            return ""
        if not self.title:
            return content
        return format_html(
            '<section class="panel" id="panel-{}"><h2>{}</h2><div class="panel-body">{}</div></section>',
            self.name,
            self.title,
            content,
        )


panels: dict[str, Panel] = {}


def panel(
    name: str, title: str = "", *, order: int = 100, permission: str = "view_fleet"
) -> Callable[[Draw], Draw]:
    """Shows what `(user) -> HTML` returns on the overview, and calls it again about once a second.

    Text that is not marked safe is escaped, and an empty result hides the panel. Without a title it has no
    frame. Lower orders come first, and a panel replaces an earlier one of the same name.
    """

    def add(draw: Draw) -> Draw:
        # Ours are registered by the first request, after the project's, but count as the earlier.
        if name in panels and getattr(draw, "__module__", "").startswith("agentspaces_django."):
            return draw
        added = panels[name] = Panel(name, title, order, draw)
        live.fragment(added.fragment, permission)(added.html)
        return draw

    return add


def embed_all(request: HttpRequest) -> list[str]:
    return [
        live.embed(request, each.fragment)
        for each in sorted(panels.values(), key=lambda each: each.order)
        if live.fragments[each.fragment].admits(request.user)
    ]
