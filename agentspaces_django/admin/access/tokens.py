from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import get_user_model
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone

from ...models import Token
from ...trust import tokens
from . import widgets
from .screens import Screen, ScreenForm, as_form_error


class IssueForm(ScreenForm):
    # Typed, as a site may have too many users to list, and need not have an admin for them.
    login = forms.CharField(label="User", help_text="Their login name. Whoever has the token acts as them.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.issuer: Any = self.request.user
        self.initial["login"] = self.issuer.get_username()
        self.impersonates = getattr(self.issuer, "is_superuser", False)
        if not self.impersonates:
            self.fields["login"].widget.attrs["readonly"] = True
            self.fields["login"].help_text = "Only a superuser may issue a token for someone else."

    def clean_login(self) -> str:
        login: str = self.cleaned_data["login"]
        if login == str(self.issuer.get_username()):
            self.instance.user = self.issuer
        elif self.impersonates:
            with as_form_error():
                self.instance.user = tokens.holder(login)
        else:
            raise forms.ValidationError("You may issue tokens only for yourself.")
        return login


@admin.register(Token)
class TokenAdmin(Screen):
    intro = (
        "A bearer token acts as its user on the fleet's API and sockets, in every group. Only a hash of it "
        "is kept. Delete one to revoke it."
    )
    list_display = ["title", "holder", "state", "created", "expires"]
    list_select_related = ["user"]
    ordering = ["-pk"]
    empty_value_display = "never"

    def get_search_fields(self, request: HttpRequest) -> list[str]:
        return ["name", f"user__{get_user_model().USERNAME_FIELD}"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["holder", "name", "created", "expires"] if obj else ["login", "name", "expires"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        # A new user or a later expiry would be a new token, issued without the check on whose it is.
        return ["holder", "created", "expires"] if obj else []

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, **kwargs | ({} if obj else {"form": IssueForm}))

    @admin.display(description="Name", ordering="name")
    def title(self, token: Token) -> str:
        return str(token)

    @admin.display(description="User")
    def holder(self, token: Token) -> str:
        return str(token.user.get_username())

    def state(self, token: Token) -> str:
        if token.expires and token.expires <= timezone.now():
            return widgets.chip("expired", "warn")
        return (
            widgets.chip("valid", "good") if token.user.is_active else widgets.chip("inactive user", "warn")
        )

    def detail(self, request: HttpRequest, obj: Any, form: Any) -> dict[str, Any]:
        return {"show_save_and_continue": False, "show_save_and_add_another": False}

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            obj.save(update_fields=["name"])
        else:
            obj.shown_once = tokens.mint(obj)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> HttpResponse:
        """In the response itself, as a message would be stored in a cookie or the session."""
        request.current_app = self.admin_site.name
        context = {
            **self.admin_site.each_context(request),
            "title": "Copy this token now",
            "opts": self.opts,
            "media": self.media,
            "row": obj,
            "back": self.link("changelist") if self.has_view_or_change_permission(request) else "",
        }
        return TemplateResponse(request, "admin/agentspaces_django/token/issued.html", context)
