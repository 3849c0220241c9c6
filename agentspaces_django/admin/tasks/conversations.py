"""Conversations: the list, a transcript, and erasing one."""

from contextlib import aclosing
from typing import Any

from django.contrib import messages
from django.contrib.auth import get_user_model
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from ...memory.conversations import Conversation
from ...memory.messages import Message, decode
from ...models import ConversationRecord
from ...runtime import conversation_records
from ...space import conversations as stored
from ...space import listing
from ...space.faces import block
from ...space.store import Store
from ..pages import can, record, render, url
from . import display, rows

PAGE_SIZE = 50
MOST_TURNS, MOST_BYTES, MESSAGE_CHARS = 50, 1024 * 1024, 5000


def _current() -> QuerySet[ConversationRecord]:
    return conversation_records.rows().filter(expires__gt=timezone.now())


def _matching(text: str) -> Q:
    model = get_user_model()
    users = model._default_manager.filter(**{f"{model.USERNAME_FIELD}__iexact": text})
    owners = [text, *map(str, users.values_list("pk", flat=True)[:100])]
    return Q(name__icontains=text) | Q(agent__icontains=text) | Q(owner__in=owners)


def conversations(request: HttpRequest) -> HttpResponse:
    text = request.GET.get("q", "").replace("\0", "").strip()[:255]
    found = _current().filter(_matching(text)) if text else _current()
    shown = Paginator(found.order_by("-updated", "digest"), PAGE_SIZE).get_page(request.GET.get("page"))
    owners = display.owner_names(each.owner for each in shown)
    context = {
        "title": "Conversations",
        "q": text,
        "page": shown,
        "rows": [(each, owners.get(each.owner)) for each in shown],
    }
    return render(request, "conversationrecord/list.html", context)


def _find(digest: str) -> ConversationRecord:
    if not (listing.ID.fullmatch(digest) and (found := _current().filter(digest=digest).first())):
        raise Http404("There is no such conversation. It may have expired or been erased.")
    return found


async def _latest_turns(store: Store, digest: str) -> list[bytes]:
    found: list[bytes] = []
    async with aclosing(stored.turns(store, digest, page=MOST_TURNS)) as turns:
        async for turn in turns:
            found.insert(0, turn)
            if len(found) == MOST_TURNS or sum(map(len, found)) > MOST_BYTES:
                break
    return found


def _text(content: object) -> str:
    if isinstance(content, list):
        parts = (each if isinstance(each, dict) else {"text": each} for each in content)
        content = "\n".join(str(each.get("text") or f"[{each.get('type')}]") for each in parts)
    return display.clip(content or "", MESSAGE_CHARS)


def _shown(message: Message) -> dict[str, Any]:
    calls = [each.get("function") or {} for each in message.get("tool_calls") or ()]
    return {
        "role": display.clip(message.get("role"), 20),
        "text": _text(message.get("content")),
        "calls": [_text(f"{each.get('name')}({each.get('arguments')})") for each in calls],
    }


def conversation(request: HttpRequest, digest: str) -> HttpResponse:
    found, private = _find(digest), can(request.user, "read_payloads")
    turns = block(_latest_turns(rows.store(), digest)) if private else []
    context = {
        "title": f"Conversation {found.name}",
        "conversation": found,
        "owner": display.owner_names([found.owner]).get(found.owner),
        "turns": [list(map(_shown, decode(each))) for each in turns],
        "private": private,
        "operator": can(request.user, "operate"),
    }
    return render(request, "conversationrecord/transcript.html", context)


@require_POST
def erase(request: HttpRequest, digest: str) -> HttpResponse:
    found = _find(digest)
    if not request.POST.get("confirmed"):
        context = {"title": f"Erase conversation {found.name}?", "conversation": found}
        return render(request, "conversationrecord/confirm.html", context)
    Conversation(found.name, found.owner or None).erase()
    record(request, f"Conversation {found.name}", f"Erased. Its owner was {found.owner or 'no one'}.")
    messages.success(request, f"Erased conversation {found.name}.")
    return redirect(url("conversations", site=request.current_app))
