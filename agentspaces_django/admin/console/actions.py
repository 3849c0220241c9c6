"""Pausing, resuming and draining. Each adds or removes a Pause, which workers obey within two seconds."""

import re
from datetime import timedelta

from django.contrib import messages
from django.core.exceptions import BadRequest, ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from ... import status
from ...conf import settings
from ...models import Pause
from ..pages import record, url

# A drain outlives its worker. It is kept a while, as the worker may only be out of reach.
KEEP_DRAINS = timedelta(days=1)


def _pauses() -> QuerySet[Pause]:
    return Pause.objects.filter(group=settings().group)


def _add(agent: str = "", space: str = "", worker: str = "") -> bool:
    if _pauses().filter(agent=agent, space=space, worker=worker).exists():
        return False
    row = Pause(agent=agent, space=space, worker=worker)
    try:
        row.full_clean()
    except ValidationError as error:
        raise BadRequest(" ".join(error.messages)) from None
    row.save()
    return True


def _remove(agent: str = "", space: str = "", worker: str = "") -> bool:
    return bool(_pauses().filter(agent=agent, space=space, worker=worker).delete()[0])


def _back(request: HttpRequest, level: int, message: str) -> HttpResponse:
    messages.add_message(request, level, message)
    return HttpResponseRedirect(url("changelist", site=request.current_app))


def _target(request: HttpRequest) -> tuple[str, str, str]:
    """The agent, the space, and a phrase for them. A missing field must not come to mean everything."""
    agent, space = request.POST.get("agent"), request.POST.get("space")
    if agent is None or space is None or "\0" in agent + space:
        raise BadRequest("Give an agent and a space. Empty means every one.")
    if agent and space:
        return agent, space, f"agent {agent} in space {space}"
    return agent, space, f"agent {agent}" if agent else f"space {space}" if space else "the whole fleet"


@require_POST
def pause(request: HttpRequest) -> HttpResponse:
    agent, space, subject = _target(request)
    if _add(agent, space):
        record(request, subject, "Paused.")
    return _back(request, messages.SUCCESS, f"Paused {subject}. Running tasks finish, and new ones wait.")


@require_POST
def resume(request: HttpRequest) -> HttpResponse:
    agent, space, subject = _target(request)
    if not _remove(agent, space):
        return _back(request, messages.INFO, f"There was no pause of {subject}.")
    record(request, subject, "Resumed.")
    return _back(request, messages.SUCCESS, f"Resumed {subject}.")


def _worker(request: HttpRequest) -> tuple[str, dict[str, str]]:
    """The node id that was asked for, and the name of each worker that runs."""
    if not re.fullmatch(r"[\w\-]{1,64}", node_id := request.POST.get("worker", "")):
        raise BadRequest("Give a worker's id.")
    return node_id, {each["node_id"]: each["node"] for each in status.processes()}


@require_POST
def drain(request: HttpRequest) -> HttpResponse:
    node_id, names = _worker(request)
    if node_id not in names:
        return _back(request, messages.WARNING, "That worker is no longer running.")
    old = _pauses().filter(created__lt=timezone.now() - KEEP_DRAINS)
    old.exclude(worker__in=["", *names]).delete()
    if _add(worker=node_id):
        record(request, f"worker {names[node_id]}", "Drained.")
    return _back(
        request,
        messages.SUCCESS,
        f"Draining worker {names[node_id]}. It finishes its tasks, and takes no more until you resume or "
        f"restart it.",
    )


@require_POST
def undrain(request: HttpRequest) -> HttpResponse:
    node_id, names = _worker(request)
    subject = f"worker {names.get(node_id, node_id)}"
    if not _remove(worker=node_id):
        return _back(request, messages.INFO, f"There was no drain of {subject}.")
    record(request, subject, "Resumed.")
    return _back(request, messages.SUCCESS, f"Resumed {subject}.")
