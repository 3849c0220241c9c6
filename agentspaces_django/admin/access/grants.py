from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html

from ...exceptions import FleetError
from ...models import Grant
from .. import late
from . import widgets
from .screens import RuleScreen, ScreenForm, as_form_error, known_to


class GrantForm(ScreenForm):
    subject = forms.CharField(
        label="Who",
        help_text="One agent, or a whole peer: all its agents, and its code outside them, such as views.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        grant, known, subject = self.instance, self.known, ""
        if grant.pk:
            subject = self.initial["subject"] = f"{grant.peer.name}/{grant.agent or '*'}"
        else:
            self.initial.setdefault("scope", "")  # The widest scope should be a choice, not a default.
        who = {"Agents": widgets.agents(known), "Peers": widgets.whole_peers(known, "{}: the whole peer")}
        who["The fleet's own agents"] = widgets.plain(list(known.built_in))
        self.offer("subject", widgets.NameSelect(who, subject))
        scopes = {
            "Spaces": widgets.plain(known.spaces),
            "Models": widgets.plain(known.models),
            "Assets": widgets.plain(known.assets),
            "All": [("*", "*: every one, present and future")],
        }
        self.offer("scope", widgets.NameSelect(scopes, grant.scope))

    def clean_subject(self) -> str:
        subject: str = self.cleaned_data["subject"]
        with as_form_error():
            self.instance.peer, self.instance.agent = self.known.subject(subject)
        return subject


@admin.register(Grant)
class GrantAdmin(RuleScreen):
    intro = (
        "A grant lets an agent or a peer do one thing in one place. Grants to write and take count only in "
        "spaces whose admission is allowlist or credential. A change applies within 2 s."
    )
    form = GrantForm
    fields = ["subject", "operation", "scope", "expires"]
    list_filter = ["operation", ("peer", admin.RelatedOnlyFieldListFilter)]
    list_select_related = ["peer"]
    search_fields = ["peer__name", "agent", "scope"]
    ordering = ["scope", "peer__name", "agent", "operation"]
    empty_value_display = "never"

    def get_list_display(self, request: HttpRequest) -> Any:
        policy = None
        with suppress(FleetError):
            policy = late.effects.current()

        def effect(grant: Grant) -> str:
            if policy is None:
                return widgets.chip("unknown")
            if reason := late.effects.idle(policy, grant):
                return format_html("{} {}", widgets.chip("no effect", "warn"), reason)
            return widgets.chip("in effect", "good")

        return ["subject", "may", "scope", "expires", effect]

    def get_list_display_links(self, request: HttpRequest, list_display: Any) -> Any:
        return ["subject"]

    @admin.display(description="Who", ordering="peer__name")
    def subject(self, grant: Grant) -> str:
        return grant.subject if grant.agent else f"{grant.subject} (the whole peer)"

    @admin.display(description="Operation", ordering="operation")
    def may(self, grant: Grant) -> str:
        return grant.operation

    def detail(self, request: HttpRequest, obj: Any, form: Any) -> dict[str, Any]:
        notes = late.effects.of_granting(known_to(request), obj) if obj and not form.is_bound else []
        return super().detail(request, obj, form) | {"notes": notes}

    def save_model(self, request: HttpRequest, obj: Grant, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        self.warn(request, late.effects.of_granting(known_to(request), obj))

    def removed(self, request: HttpRequest, row: Grant) -> list[str]:
        return late.effects.of_revoking(known_to(request), row)
