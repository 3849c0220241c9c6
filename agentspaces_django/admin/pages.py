"""The console's pages, which live under one admin entry and share its permissions and its history."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, get_script_prefix, path, reverse
from django.utils.module_loading import import_string

from ..exceptions import FleetError
from ..models import Fleet
from .routes import PAGES, Page

View = Callable[..., HttpResponse]

SOCKET_PATH = "agentspaces/ws/console/"


def url(name: str, *args: object, site: str = "admin") -> str:
    return reverse(f"admin:agentspaces_django_fleet_{name}", args=args, current_app=site)


def can(user: Any, permission: str) -> bool:
    return bool(user.is_active and user.is_staff and user.has_perm(f"agentspaces_django.{permission}"))


def ticket(user: Any) -> str:
    """Shows the socket that the admin site let this user in. A site may ask for more than a session."""
    return signing.dumps(str(user.pk), salt=__name__)


def honours(ticket: str, user: Any) -> bool:
    try:
        return bool(signing.loads(ticket, salt=__name__, max_age=settings.SESSION_COOKIE_AGE) == str(user.pk))
    except signing.BadSignature:
        return False


def render(
    request: HttpRequest, template: str, context: Mapping[str, Any], status: int = 200
) -> TemplateResponse:
    """`template` is under admin/agentspaces_django/, and extends page.html there."""
    site: admin.AdminSite = request.admin_site  # type: ignore[attr-defined]
    tabs = [
        {"title": each.tab, "url": url(each.name, site=site.name)}
        for each in sorted(PAGES, key=lambda each: each.order)
        if each.tab and can(request.user, each.permission)
    ]
    here = max((tab["url"] for tab in tabs if request.path.startswith(tab["url"])), key=len, default=None)
    shared = {**site.each_context(request), "opts": Fleet._meta, "tabs": tabs, "current_tab": here}
    shared["live_socket"] = {"path": get_script_prefix() + SOCKET_PATH, "ticket": ticket(request.user)}
    return TemplateResponse(
        request, f"admin/agentspaces_django/{template}", shared | dict(context), status=status
    )


def record(request: HttpRequest, subject: str, message: str) -> None:
    """Puts what an operator did in the admin's history."""
    LogEntry.objects.create(
        user_id=request.user.pk,  # type: ignore[misc]
        content_type=ContentType.objects.get_for_model(Fleet),
        object_repr=subject[:200],
        action_flag=CHANGE,
        change_message=message,
    )


@admin.register(Fleet)
class FleetAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """The page named `changelist` is the one that the admin's index links to."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        return [
            path(
                each.route,
                self.admin_site.admin_view(self._guarded(each)),
                name=f"agentspaces_django_fleet_{each.name}",
            )
            for each in PAGES
        ]

    def _guarded(self, page: Page) -> View:
        def view(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            if not (can(request.user, "view_fleet") and can(request.user, page.permission)):
                raise PermissionDenied
            request.current_app = self.admin_site.name
            request.admin_site = self.admin_site  # type: ignore[attr-defined]
            import_module(".built_in", __package__)
            draw: View = import_string(f"{__package__}.{page.view}")
            try:
                return draw(request, **kwargs)
            except FleetError as error:
                return render(
                    request, "page.html", {"title": "The fleet cannot be read", "problem": error}, 503
                )

        return view
