from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from ...conf import settings
from ...exceptions import FleetError
from ...models import Budget, Price
from ...space.faces import BLOCKING, block
from .. import late
from ..access.screens import RuleScreen, ScreenForm, as_form_error, known_to
from .display import owner_names, progress

if TYPE_CHECKING:
    from ...usage.standing import Standing


@admin.register(Price)
class PriceAdmin(RuleScreen):
    fields = ["model", "provider", "input", "cached_input", "output"]
    list_display = ["model", "provider", "input", "cached_input", "output"]
    search_fields = ["model"]
    ordering = ["model", "provider"]

    def overview(self, request: HttpRequest) -> dict[str, Any]:
        return {
            "intro": f"In {settings().usage.currency} for a million tokens. A call keeps the cost that it "
            f"had when it was made. Under a budget in money, a model with no price is refused."
        }


class BudgetForm(ScreenForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "subject" in self.fields:
            self.fields["subject"].help_text = (
                "An agent, a user's name or primary key, or the id of a tree's first task. "
                "Empty gives each of them a budget of this size."
            )

    def clean_subject(self) -> str:
        subject: str = self.cleaned_data["subject"]
        scope = self.cleaned_data.get("scope")
        if not subject or not {"scope", "subject"} & {*self.changed_data}:
            return subject
        if scope == Budget.Scope.AGENT:
            with as_form_error():
                return self.known.agent(subject)
        return _owner(subject) if scope == Budget.Scope.OWNER else subject


def _owner(said: str) -> str:
    users: Any = get_user_model()
    found = set()
    for field in ("pk", users.USERNAME_FIELD):
        with suppress(ValueError, ValidationError):
            found |= {*users._default_manager.filter(**{field: said}).values_list("pk", flat=True)}
    if not found:
        raise forms.ValidationError(f"There is no user {said!r}.")
    return said if said in map(str, found) else str(found.pop())


@admin.register(Budget)
class BudgetAdmin(RuleScreen):
    intro = (
        "A model call must fit in every budget that applies to it. A task that does not fit is parked until "
        "the period turns or the budget is raised."
    )
    form = BudgetForm
    fields = ["scope", "subject", "amount", "unit", "period"]
    list_filter = ["scope", "unit", "period"]
    search_fields = ["subject"]
    ordering = ["scope", "subject", "pk"]

    def get_list_display(self, request: HttpRequest) -> Any:
        problem = known_to(request).problem

        @admin.display(description="For")
        def whose(row: Budget) -> str:
            if row.scope == Budget.Scope.OWNER and row.subject:
                return f"owner {owner_names([row.subject])[row.subject]}"
            return row.whose

        def size(row: Budget) -> str:
            return row.worded(row.amount)

        def used(row: Budget) -> str:
            found: list[Standing] = []
            with suppress(FleetError):
                found = [] if problem else block(late.standings(block(late.connect(BLOCKING)), [row]))
            return progress(found[0]) if found else "Unknown"

        return [whose, size, "period", used]

    def get_list_display_links(self, request: HttpRequest, list_display: Any) -> Any:
        return [next(each for each in list_display if callable(each))]

    def save_model(self, request: HttpRequest, obj: Budget, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if obj.scope == Budget.Scope.AGENT and obj.subject:
            self.warn(request, known_to(request).doubt_agent(obj.subject))
        if obj.unit == Budget.Unit.MONEY and not Price.objects.filter(group=obj.group).exists():
            self.warn(request, ["No model has a price yet, so this budget refuses every call."])
