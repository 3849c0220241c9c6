from __future__ import annotations

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.html import format_html

from ...conf import settings
from ...exceptions import FleetError
from ...models import Peer, PeerKey
from .. import late, pages
from . import widgets
from .screens import ScreenForm, Undeletable

Verbs = dict[str, Callable[[Any], "late.acts.Act"]]

_TONES = {"active": "good", "approved": "good", "pending": "warn", "revoked": "bad"}


def _chip(state: str) -> str:
    return widgets.chip(state, _TONES.get(state, ""))


class PublicKeyField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(
            label="Public key",
            help_text="64 hexadecimal digits, which the peer logs while it waits. Never paste its PEER_KEY. "
            "The key counts once it is approved.",
            widget=forms.TextInput({"class": "public-key", "autocomplete": "off", "spellcheck": "false"}),
        )

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").lower()


class KeyForm(ScreenForm):
    public_key = PublicKeyField()


class PeerForm(KeyForm):
    """A peer with no key would only stop a deployment of that name from registering."""

    def clean_public_key(self) -> str:
        key = PeerKey(public_key=self.cleaned_data["public_key"])
        try:
            key.full_clean(exclude=["peer"])
        except forms.ValidationError as error:
            raise forms.ValidationError(error.messages) from None
        return key.public_key


class Acting(Undeletable):
    """Rows change only through acts, each of which is confirmed on a page of its own."""

    change_form_template = "admin/agentspaces_django/peer/change_form.html"

    def verbs(self) -> Verbs:
        raise NotImplementedError

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """No form changes a row. `may_act` is what the permission gives."""
        return obj is None and self.may_act(request)

    def may_act(self, request: HttpRequest) -> bool:
        return pages.can(request.user, f"change_{self.opts.model_name}")

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.act_view)
        name = f"agentspaces_django_{self.opts.model_name}_act"
        return [path("<int:pk>/act/<slug:verb>/", view, name=name), *super().get_urls()]

    def act_view(self, request: HttpRequest, pk: int, verb: str) -> HttpResponse:
        if not self.may_act(request):
            raise PermissionDenied
        row = self.get_object(request, str(pk))
        if row is None or verb not in self.verbs():
            raise Http404
        key = row if isinstance(row, PeerKey) else None
        peer = key.peer if key else row
        back = self.link("change", pk)
        if pages.can(request.user, "view_peer") or pages.can(request.user, "change_peer"):
            back = self.link("change", peer.pk, model=Peer)

        def record(message: str) -> None:
            for each in filter(None, (key, peer)):
                self.log_change(request, each, message)

        return self.confirm(request, self.verbs()[verb](row), back, record, key=key, peer=peer)

    def confirm(
        self,
        request: HttpRequest,
        act: late.acts.Act,
        back: str,
        record: Callable[[str], None],
        **context: Any,
    ) -> HttpResponse:
        if act.needless:
            self.message_user(request, act.needless, messages.INFO)
            return HttpResponseRedirect(back)
        problem = ""
        if request.method == "POST":
            if act.alarm and request.POST.get("name", "").strip() != context["peer"].name:
                problem = "Nothing was changed. Type the peer's name to confirm."
            else:
                try:
                    with transaction.atomic(late.database()):
                        act.run()
                        record(act.done)
                except FleetError as error:
                    problem = f"Nothing was changed. {error}"
                else:
                    self.message_user(request, act.done, messages.SUCCESS)
                    return HttpResponseRedirect(back)
        request.current_app = self.admin_site.name
        context |= self.admin_site.each_context(request)
        context |= {"title": f"{act.title}?", "act": act, "back": back, "problem": problem}
        context |= {"opts": self.opts, "media": self.media}
        return TemplateResponse(request, "admin/agentspaces_django/peer/confirm.html", context)

    def key_rows(self, request: HttpRequest, keys: QuerySet[PeerKey]) -> list[dict[str, Any]]:
        may = pages.can(request.user, "change_peerkey")
        return [
            {
                "key": key,
                "state": _chip(key.state),
                "acts": [
                    (verb, self.link("act", key.pk, verb, model=PeerKey))
                    for verb, end in (("approve", PeerKey.State.APPROVED), ("revoke", PeerKey.State.REVOKED))
                    if may and key.state != end
                ],
            }
            for key in keys.select_related("peer").order_by("-pk")
        ]


@admin.register(Peer)
class PeerAdmin(Acting):
    intro = "A peer is a deployment. The fleet accepts what its approved keys sign, in every group."
    change_list_template = "admin/agentspaces_django/peer/change_list.html"
    list_display = ["title", "standing", "key_states", "created"]
    search_fields = ["name", "keys__public_key"]

    def verbs(self) -> Verbs:
        return {
            "revoke": late.acts.revoke_peer,
            "reinstate": late.acts.reinstate_peer,
            "rotate": late.acts.rotate_peer,
        }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        pending = PeerKey.objects.filter(peer=OuterRef("pk"), state=PeerKey.State.PENDING)
        peers: QuerySet[Any] = super().get_queryset(request).annotate(waiting=Exists(pending))
        return peers.prefetch_related("keys").order_by("-waiting", "name")

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.content_key_view)
        return [path("content-key/", view, name="agentspaces_django_peer_content_key"), *super().get_urls()]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["title", "standing", "created"] if obj else ["name", "public_key"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.get_fields(request, obj) if obj else []

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, **kwargs | ({} if obj else {"form": PeerForm}))

    @admin.display(description="Name", ordering="name")
    def title(self, peer: Peer) -> str:
        own = peer.name == settings().peer
        return format_html("{} {}", peer.name, widgets.chip("this site", "busy") if own else "")

    @admin.display(description="State")
    def standing(self, peer: Peer) -> str:
        return _chip(late.acts.standing(peer))

    @admin.display(description="Keys")
    def key_states(self, peer: Peer) -> str:
        states = [key.state for key in peer.keys.all()]
        return ", ".join(f"{states.count(each)} {each}" for each in PeerKey.State.values if each in states)

    def overview(self, request: HttpRequest) -> dict[str, Any]:
        pending = PeerKey.objects.filter(state=PeerKey.State.PENDING, peer__revoked=False)
        rotates = self.may_act(request) and not settings().content_key
        return {"keys": self.key_rows(request, pending), "rotate": rotates and self.link("content_key")}

    def detail(self, request: HttpRequest, obj: Any, form: Any) -> dict[str, Any]:
        if obj is None:
            return {}
        tools = []
        if pages.can(request.user, "add_peerkey"):
            tools.append(("Add a public key", f"{self.link('add', model=PeerKey)}?peer={obj.pk}"))
        if self.may_act(request):
            if any(key.secret_id for key in obj.keys.all()):
                tools.append(("Rotate its key", self.link("act", obj.pk, "rotate")))
            verb = "reinstate" if obj.revoked else "revoke"
            tools.append((f"{verb.capitalize()} peer", self.link("act", obj.pk, verb)))
        return {"title": "Peer", "keys": self.key_rows(request, obj.keys.all()), "tools": tools}

    def save_model(self, request: HttpRequest, obj: Peer, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        obj.keys.create(public_key=form.cleaned_data["public_key"])

    def content_key_view(self, request: HttpRequest) -> HttpResponse:
        if not self.may_act(request):
            raise PermissionDenied
        back = self.link("changelist")
        return self.confirm(
            request,
            late.acts.rotate_content_key(),
            back,
            lambda done: pages.record(request, "The content key", done),
        )


@admin.register(PeerKey)
class PeerKeyAdmin(Acting):
    intro = "The keys of every peer. A revoked key stays listed, so that it cannot ask for approval again."
    list_display = ["key", "peer", "standing", "created"]
    list_filter = ["state"]
    list_select_related = ["peer"]
    search_fields = ["peer__name", "public_key"]
    ordering = ["-pk"]

    def verbs(self) -> Verbs:
        return {"approve": late.acts.approve_key, "revoke": late.acts.revoke_key}

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["peer"] if obj else ["peer", "public_key"]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, **kwargs | ({} if obj else {"form": KeyForm}))

    def formfield_for_dbfield(self, db_field: Any, request: Any, **kwargs: Any) -> Any:
        if db_field.name == "peer":
            return forms.ModelChoiceField(Peer.objects.order_by("name"), help_text="Whom the key signs as.")
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    @admin.display(description="Public key")
    def key(self, key: PeerKey) -> str:
        return format_html('<code class="public-key">{}</code>', key.public_key)

    @admin.display(description="State", ordering="state")
    def standing(self, key: PeerKey) -> str:
        return _chip(key.state)

    def detail(self, request: HttpRequest, obj: Any, form: Any) -> dict[str, Any]:
        return {"keys": self.key_rows(request, PeerKey.objects.filter(pk=obj.pk))} if obj else {}

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self.log_change(request, obj.peer, f"Added {obj}.")
        return super().log_addition(request, obj, message)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> HttpResponse:
        if "_save" in request.POST and "_popup" not in request.POST and self.may_act(request):
            return HttpResponseRedirect(self.link("act", obj.pk, "approve"))
        return super().response_add(request, obj, post_url_continue)
