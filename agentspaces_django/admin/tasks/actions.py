"""Cancelling, retrying and discarding: one task, several, or every dead letter."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from ...space import listing
from ...space.discarding import discard
from ...space.faces import block
from ..pages import record, render, url
from . import display, rows

MOST_AT_ONCE = 10_000
SHOWN = 10


class Action(NamedTuple):
    button: str
    past: str
    consequence: str
    refusal: str
    run: Callable[[Sequence[str]], list[bool]]


_NOT_RETRIED = "not failed any more, or past the lease given on submission"

ACTIONS = {
    "cancel": Action(
        "Cancel",
        "Cancelled",
        "Its children and chained stages are cancelled too, and model calls in flight are cut off.",
        "already ended. Whatever stemmed from it is cancelled",
        lambda ids: [block(rows.store().cancel(each)) for each in ids],
    ),
    "retry": Action(
        "Retry",
        "Retried",
        "Each goes to the back of its queue. Finished model calls, tools and steps come from its journal.",
        _NOT_RETRIED,
        lambda ids: block(rows.store().retry(ids)),
    ),
    "retry_fresh": Action(
        "Retry without the journal",
        "Retried without the journal",
        "Each starts from nothing: model calls are paid for again, and tools and steps run again.",
        _NOT_RETRIED,
        lambda ids: block(rows.store().retry(ids, fresh=True)),
    ),
    "discard": Action(
        "Discard",
        "Discarded",
        "Each is deleted with its input, events and journal. This cannot be undone.",
        "not failed any more",
        lambda ids: block(discard(rows.store(), ids)),
    ),
}


def _counted(count: int) -> str:
    return f"{count:,} task{'s' * (count != 1)}"


def _chosen(request: HttpRequest, target: str) -> listing.DeadLetters:
    if target == "all":
        mark = display.whole_number(request.POST.get("mark"))
        return block(listing.dead_letters(rows.store(), 0, MOST_AT_ONCE, mark))
    ids = [target] if target else list(dict.fromkeys(request.POST.getlist("id")))
    if not all(map(listing.ID.fullmatch, ids)):
        raise BadRequest("A task id is 32 hexadecimal digits.")
    return listing.DeadLetters(ids, len(ids), 0)


def _run(request: HttpRequest, action: Action, chosen: listing.DeadLetters) -> None:
    done = [each for each, ok in zip(chosen.ids, action.run(chosen.ids), strict=True) if ok]
    # Cancelling a task that has ended still reaches its descendants.
    if touched := chosen.ids if action is ACTIONS["cancel"] else done:
        subject = f"Task {touched[0]}" if len(touched) == 1 else _counted(len(touched))
        record(request, subject, f"{action.past}: {display.clip(', '.join(touched), 3400)}")
    if done:
        messages.success(request, f"{action.past}: {_counted(len(done))}.")
    if skipped := len(chosen.ids) - len(done):
        messages.warning(request, f"Skipped {_counted(skipped)}: {action.refusal}.")
    if left := chosen.total - len(chosen.ids):
        messages.warning(request, f"One request takes {_counted(MOST_AT_ONCE)}. Repeat it for {left:,} more.")


@require_POST
def act(request: HttpRequest) -> HttpResponse:
    # A button says both what to do and, if it is that of a row or of all rows, to what.
    name, _, target = request.POST.get("action", "").partition(":")
    everything = target == "all"
    if name not in ACTIONS or (everything and name == "cancel"):
        raise BadRequest("There is no such action.")
    chosen = _chosen(request, target)
    from_task = request.POST.get("from") == "task" and len(chosen.ids) == 1
    letters = url("dead_letters", site=request.current_app)
    back = url("task", chosen.ids[0], site=request.current_app) if from_task else letters
    if not chosen.ids:
        messages.warning(request, "There are no dead letters." if everything else "Tick at least one row.")
        return redirect(back)
    if request.POST.get("confirmed") or (name == "retry" and target and not everything):
        _run(request, ACTIONS[name], chosen)
        return redirect(letters if name == "discard" else back)
    verb, _, manner = ACTIONS[name].button.partition(" ")
    context = {
        "title": f"{verb} {_counted(chosen.total)} {manner}".strip() + "?",
        "action": ACTIONS[name],
        "name": name,
        "everything": everything,
        "chosen": chosen,
        "rows": rows.rows(block(listing.describe(rows.store(), chosen.ids[:SHOWN]))),
        "others": max(chosen.total - SHOWN, 0),
        "from_task": from_task,
        "back": back,
        "current_tab": url("tasks", site=request.current_app) if from_task else letters,
    }
    return render(request, "tasks/confirm.html", context)
