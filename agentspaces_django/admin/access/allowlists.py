from contextlib import suppress
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from ...conf import settings
from ...exceptions import FleetError
from ...models import AllowlistEntry, Fleet
from .. import late
from . import widgets
from .screens import RuleScreen, ScreenForm, as_form_error, known_to


class AllowlistForm(ScreenForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        known = self.known
        names = {
            "Agents": widgets.agents(known),
            "Peers": widgets.whole_peers(known, "{}/*: all its agents"),
            "Models": widgets.plain(known.models),
            "All": [("*", "*: every one, present and future")],
        }
        self.offer("name", widgets.NameSelect(names, self.instance.name))

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        surface, known = self.cleaned_data.get("surface"), self.known
        if not surface:
            return name
        with as_form_error():
            return known.listed(surface, name)


@admin.register(AllowlistEntry)
class AllowlistAdmin(RuleScreen):
    intro = (
        "Models and outside callers reach only what is allowed here for their surface. An exclusion wins "
        "over any row that allows, and a surface with no rows offers nothing."
    )
    form = AllowlistForm
    fields = ["surface", "name", "allowed"]
    list_filter = ["surface", "allowed"]
    search_fields = ["name"]
    ordering = ["surface", "name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        Fleet.start(settings().group)
        return super().get_queryset(request)

    def get_list_display(self, request: HttpRequest) -> Any:
        policy = None
        with suppress(FleetError):
            policy = late.effects.current()

        def effect(row: AllowlistEntry) -> str:
            if not row.allowed:
                return widgets.chip("excluded", "bad")
            if policy and not (verdict := late.effects.listing(policy, row.surface, row.name)).allowed:
                return format_html("{} {}", widgets.chip("no effect", "warn"), verdict.reason)
            return widgets.chip("allowed", "good")

        return ["name", "surface", effect]

    def get_list_display_links(self, request: HttpRequest, list_display: Any) -> Any:
        return ["name"]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        Fleet.start(settings().group)  # So that the first row counts as a duplicate.
        return super().get_form(request, obj, change, **kwargs)

    def save_model(self, request: HttpRequest, obj: AllowlistEntry, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        self.warn(request, late.effects.of_listing(known_to(request), obj))

    def removed(self, request: HttpRequest, row: AllowlistEntry) -> list[str]:
        return late.effects.of_unlisting(row)
