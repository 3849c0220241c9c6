"""One task."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse

from ...exceptions import EntryRejected, TaskLost
from ...runtime import outbox
from ...space import listing
from ...space.envelope import Opened
from ...space.faces import block
from ...space.listing import Described
from ...space.payloads import parse
from ...tasks.outcomes import checked
from ..console import live
from ..pages import can, render
from . import display, rows
from .timeline import Timeline

# A payload is verified whole or not at all, and a live page is drawn every second.
LARGEST_FETCHED = 1024 * 1024
MOST_OUTPUTS = 100

# Each gives more HTML, or "", for the page of an entry, and is told whether the user may read payloads.
sections: list[Callable[[Described, bool], str]] = []


def _size(opened: Opened) -> int:
    return opened.blob.size if opened.blob else len(opened.payload)


def _payload(parts: list[Opened], *, several: bool = False) -> dict[str, Any]:
    size = sum(map(_size, parts))
    if size > LARGEST_FETCHED:
        return {"size": size, "problem": "It is too large to show."}
    joined = b",".join(block(rows.store().fill(each)).payload for each in parts)
    return {"size": size, "text": display.pretty(b"[%s]" % joined if several else joined)}


def _input(entry: Described) -> dict[str, Any]:
    assert entry.opened
    try:
        return _payload([entry.opened])
    except EntryRejected as error:
        return {"problem": f"It was rejected, as {error}."}


def _result(entry: Described) -> dict[str, Any]:
    if len(entry.answers) > MOST_OUTPUTS:
        return {"problem": f"Its {len(entry.answers):,} entries are too many to show."}
    store = rows.store()
    try:
        outputs = block(checked(store, entry.id, block(store.load(entry.answers, whole=False)))).outputs
        return _payload(outputs, several=bool(outputs[0].header.part))
    except EntryRejected as error:
        return {"problem": f"It cannot be trusted: {error}"}
    except TaskLost:
        return {"problem": "It is no longer kept."}


def _content(entry: Described) -> dict[str, Any]:
    assert entry.opened
    return {
        "tags": [display.clip(f"{k}={v}" if v else k, 200) for k, v in entry.opened.header.tags.items()],
        "input": _input(entry),
        "result": entry.state == "done" and _result(entry),
    }


def _stray(entry: Described) -> dict[str, str]:
    """The entry that it stands for. The rest of its payload is that entry's envelope."""
    assert entry.opened
    with suppress(EntryRejected, ValueError, LookupError, TypeError, AttributeError):
        said = parse(block(rows.store().fill(entry.opened)).payload)
        space, type_name, _ = listing.split_topic(said["feed"].rpartition("#")[0])
        if listing.ID.fullmatch(said["entry"]):
            return {"entry": said["entry"], "space": display.clip(space), "type": display.clip(type_name)}
    return {}


def _signed(entry: Described) -> dict[str, Any]:
    if not entry.opened:
        return {}
    header = entry.opened.header
    return {
        "signer": entry.opened.writer,
        "origin": header.origin,
        "parent": header.parent if listing.ID.fullmatch(header.parent or "") else None,
        "expires": display.moment(int(min(header.expires or 0, 2**57) * display.SECOND)),
    }


def _find(task_id: str) -> Described | None:
    if not listing.ID.fullmatch(task_id):
        raise Http404
    return next(iter(block(listing.describe(rows.store(), [task_id]))), None)


@live.fragment("task")
def facts(user: Any, params: dict[str, str]) -> str:
    template, task_id = "admin/agentspaces_django/tasks/task_live.html", params.get("id", "")
    if not (entry := _find(task_id)):
        return live.html(template, {"unsent": bool(outbox.waiting([task_id]))})
    private = can(user, "read_payloads")
    timeline, [row] = Timeline(entry, private=private), rows.rows([entry])
    context: dict[str, Any] = {
        "task": row | _signed(entry),
        "process": entry.holder,
        "submitted": display.moment(timeline.root.start),
        "ended": display.moment(timeline.root.end or 0),
        "took": display.span((timeline.root.end or display.now()) - timeline.root.start),
        "due": display.moment(entry.due),
        "failure": entry.state == "failed" and rows.failure(entry, entry.cause, entry.error, private=private),
        "parked": (entry.state, entry.cause) == ("delayed", "parked")
        and rows.failure(entry, entry.cause, entry.error, private=private),
        "spans": timeline.rows(),
        "length": display.span(timeline.length),
        "clipped": timeline.clipped,
        "text": timeline.text(),
        "private": private,
        "operator": can(user, "operate"),
        "cancellable": timeline.has_open_tasks,
    }
    if entry.trusted and rows.is_stray(entry):
        context["stray"] = _stray(entry)
    elif entry.trusted:
        context["sections"] = [draw(entry, private) for draw in sections]
        context |= _content(entry) if private else {}
    return live.html(template, context)


def task(request: HttpRequest, task_id: str) -> HttpResponse:
    exists = _find(task_id) or outbox.waiting([task_id])
    context = {"title": f"Task {task_id[:8]}", "facts": live.embed(request, "task", {"id": task_id})}
    return render(request, "tasks/task.html", context, 200 if exists else 404)
