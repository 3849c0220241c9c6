"""What the access screens have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.urls import reverse
from django.utils import timezone

from ...conf import settings
from ...exceptions import InvalidInput
from .. import late


def known_to(request: HttpRequest) -> late.Known:
    if not hasattr(request, "_agentspaces_known"):
        request._agentspaces_known = late.Known()  # type: ignore[attr-defined]
    found: late.Known = request._agentspaces_known  # type: ignore[attr-defined]
    return found


@contextmanager
def as_form_error() -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise forms.ValidationError(str(error)) from None


class ScreenForm(forms.ModelForm):  # type: ignore[type-arg]
    request: HttpRequest

    @property
    def known(self) -> late.Known:
        return known_to(self.request)

    def offer(self, field: str, widget: forms.Widget) -> None:
        if field in self.fields:  # A read-only one is left out.
            self.fields[field].widget = widget

    def clean_expires(self) -> datetime | None:
        expires: datetime | None = self.cleaned_data["expires"]
        if expires and "expires" in self.changed_data and expires <= timezone.now():
            raise forms.ValidationError("That is in the past.")
        return expires


class Screen(admin.ModelAdmin):  # type: ignore[type-arg]
    change_list_template = "admin/agentspaces_django/access/change_list.html"
    change_form_template = "admin/agentspaces_django/access/change_form.html"
    intro = ""

    class Media:
        css = {"all": ["agentspaces_django/console.css", "agentspaces_django/access.css"]}

    def link(self, view: str, *args: object, model: type[Model] | None = None) -> str:
        name = (model or self.model)._meta.model_name
        return reverse(f"admin:agentspaces_django_{name}_{view}", args=args, current_app=self.admin_site.name)

    def warn(self, request: HttpRequest, notes: Iterable[str]) -> None:
        for note in notes:
            self.message_user(request, note, messages.WARNING)

    def overview(self, request: HttpRequest) -> dict[str, Any]:
        """More context for the list."""
        return {}

    def detail(self, request: HttpRequest, obj: Any, form: Any) -> dict[str, Any]:
        """More context for the form."""
        return {}

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if any("\0" in value for _, values in request.GET.lists() for value in values):
            return HttpResponseBadRequest("A filter cannot hold a NUL character.")  # PostgreSQL would raise.
        context = {"title": str(self.opts.verbose_name_plural).capitalize(), "intro": self.intro}
        if request.method == "GET" and self.has_view_or_change_permission(request):
            context |= self.overview(request)
        return super().changelist_view(request, context | (extra_context or {}))

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        context |= self.detail(request, kwargs.get("obj"), context["adminform"].form)
        return super().render_change_form(request, context, *args, **kwargs)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        form.request = request  # The class is made anew for each call.
        return form

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        """Django would name the fields, but not their values."""

        def shown(value: object) -> str:
            return "nothing" if value in (None, "") else str(value)

        if add:
            values = (
                f"{form[name].label.lower()} {shown(value)}" for name, value in form.cleaned_data.items()
            )
            return f"Added, with {', '.join(values)}."
        changes = [
            f"{form[name].label.lower()} from {shown(form[name].initial)} to {shown(form.cleaned_data[name])}"
            for name in form.changed_data
        ]
        return f"Changed {', '.join(changes) or 'nothing'}."


class RuleScreen(Screen):
    """For rows that belong to a group, and name its agents and spaces."""

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).filter(group=settings().group)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if self.has_view_or_change_permission(request) or self.has_add_permission(request):
            known_to(request)  # Waiting for Redis inside the view's transaction would hold its locks.
        return super().changeform_view(request, *args, **kwargs)

    def detail(self, request: HttpRequest, obj: Any, form: Any) -> dict[str, Any]:
        return {"problem": known_to(request).problem}

    def removed(self, request: HttpRequest, row: Any) -> list[str]:
        """What to say once a row is deleted."""
        return []

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        super().delete_model(request, obj)
        transaction.on_commit(lambda: self.warn(request, self.removed(request, obj)), obj._state.db)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        rows = list(queryset)
        super().delete_queryset(request, queryset)
        self.warn(request, dict.fromkeys(note for row in rows for note in self.removed(request, row)))


class Undeletable(Screen):
    """Without its row, a space would admit the group, and a revoked peer or key could register again."""

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
