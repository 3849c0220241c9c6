"""The routes. Their docstrings are published in the OpenAPI description."""

from contextlib import suppress
from typing import Any

from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.utils.encoding import escape_uri_path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.exceptions import NotFound, PermissionDenied, ValidationError
from rest_framework.pagination import LimitOffsetPagination
from rest_framework.request import Request
from rest_framework.response import Response

from ...agents.cards import Card
from ...exceptions import EntryRejected, InvalidInput, RedisUnavailable, Undecided
from ...space.envelope import Header
from ...tasks.following import read_cursor
from ...tasks.task import Status, Task
from .. import access
from . import bodies, offers, schema, states, streams
from .base import View
from .errors import Conflict
from .serializers import (
    CURSOR,
    EventsQuery,
    FleetAgent,
    FleetError,
    FleetEvent,
    FleetReceipt,
    FleetSubmission,
    FleetTask,
    WaitQuery,
    valid,
)

LONGEST_KEY = 255

_OPEN = (Status.QUEUED, Status.RUNNING)
_ERRORS: dict[Any, Any] = {"default": OpenApiResponse(FleetError, "An error.")}
_ID = OpenApiParameter("id", location="path", pattern="^[0-9a-f]{32}$")
_KEY = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "minLength": 1, "maxLength": LONGEST_KEY},
    "header",
    description="A repeat by the same user gives the first task. With other input, it is a 409.",
)


def _agent(card: Card, running: set[str]) -> Any:
    said = {"agent": card.agent, "name": card.name, "description": card.description}
    return FleetAgent({**said, "live": card.agent in running, "takes": offers.skills_of(card)}).data


def _watched(request: Request, task_id: str) -> Header:
    task = states.header(task_id)
    if not access.admits(request.user, task, "watch"):
        raise NotFound
    return task


def _wait(request: Request) -> float:
    return float(valid(WaitQuery, request.query_params)["wait"])


class Pages(LimitOffsetPagination):
    default_limit = 50
    max_limit = 200


@extend_schema(responses={200: FleetAgent(many=True), **_ERRORS})
class Agents(View):
    """The agents that may be started here, by name."""

    operation = "listAgents"
    pagination_class = Pages

    def get(self, request: Request) -> Response:
        pages, running = Pages(), offers.running()
        cards: Any = [card for _, card in sorted(offers.offered().items())]
        page: list[Any] = pages.paginate_queryset(cards, request) or []
        return pages.get_paginated_response([_agent(card, running) for card in page])


@extend_schema(responses={200: FleetAgent, **_ERRORS})
class Agent(View):
    """One agent, as `name` or `peer/name`."""

    operation = "getAgent"

    def get(self, request: Request, agent: str) -> Response:
        return Response(_agent(offers.find(agent), offers.running()))


@extend_schema(
    request=FleetSubmission,
    parameters=[WaitQuery, _KEY, OpenApiParameter("Location", location="header", response=[200, 202])],
    responses={200: FleetTask, 202: FleetReceipt, **_ERRORS},
)
class Tasks(View):
    """Submits a task. The answer is 202, or 200 if the task ends within `wait`."""

    operation = "submitTask"

    def post(self, request: Request) -> Response:
        wait, key = _wait(request), request.headers.get("Idempotency-Key")
        if key is not None and not 0 < len(key) <= LONGEST_KEY:
            raise ValidationError({"Idempotency-Key": f"It must have 1 to {LONGEST_KEY} characters."})
        body = valid(FleetSubmission, bodies.read_object(request._request))
        card = offers.find(body["agent"])
        task_id, new = offers.submit(card, body.get("type"), body["input"], request.user, key)
        state = {"id": task_id, "status": Status.QUEUED}
        if wait or not new:
            # The task has been sent. An error in place of its id would invite the caller to send it again.
            with suppress(RedisUnavailable, Undecided, EntryRejected, NotFound):
                state = states.describe(_watched(request, task_id).id, wait)
        headers = {"Location": f"{escape_uri_path(request.path)}{task_id}/"}
        if wait and state["status"] not in _OPEN:
            return Response(state, headers=headers)
        return Response({"id": task_id, "status": state["status"]}, 202, headers=headers)


@extend_schema(parameters=[_ID, WaitQuery], responses={200: FleetTask, **_ERRORS})
class TaskState(View):
    """A task's status and result."""

    operation = "getTask"

    def get(self, request: Request, id: str) -> Response:
        wait = _wait(request)
        return Response(states.describe(_watched(request, id).id, wait))


@extend_schema(parameters=[_ID, WaitQuery], responses={200: OpenApiTypes.ANY, **_ERRORS})
class Result(View):
    """The result alone. Unless the task is done, the answer is a 409 whose code is the task's status."""

    operation = "getResult"

    def get(self, request: Request, id: str) -> Response:
        wait = _wait(request)
        state = states.describe(_watched(request, id).id, wait)
        if (status := state["status"]) is not Status.DONE:
            raise Conflict(state.get("reason") or f"The task has no result: its status is {status}.", status)
        return Response(state["result"])


@extend_schema(request=None, parameters=[_ID], responses={200: FleetReceipt, **_ERRORS})
class Cancel(View):
    """Cancels a task and all that stem from it. One that has ended keeps its status."""

    operation = "cancelTask"

    def post(self, request: Request, id: str) -> Response:
        header = states.header(id)
        if not access.admits(request.user, header, "cancel"):
            raise PermissionDenied if access.admits(request.user, header, "watch") else NotFound
        task = Task(id)
        return Response({"id": id, "status": Status.CANCELLED if task.cancel() else task.status()})


@extend_schema(
    parameters=[_ID, EventsQuery, OpenApiParameter("Last-Event-ID", location="header", pattern=CURSOR)],
    responses={
        (200, streams.MEDIA_TYPE): FleetEvent,
        204: OpenApiResponse(description="No event follows that cursor, and none will."),
        **_ERRORS,
    },
)
class Events(View):
    """The task's events as server-sent events, to the last. Each one's data is a JSON frame."""

    operation = "streamEvents"

    def get(self, request: Request, id: str) -> HttpResponseBase:
        query = valid(EventsQuery, request.query_params)
        try:
            after = read_cursor(request.headers.get("Last-Event-ID") or query.get("after"))
        except InvalidInput:
            raise ValidationError({"Last-Event-ID": "It must be the id of an earlier event."}) from None
        task = _watched(request, id)
        stream = streams.Stream(request._request, request.user, task, after, query["children"])
        # An EventSource reconnects after every stream, until it gets a 204.
        return HttpResponse(status=204) if stream.is_spent() else stream.response()


@extend_schema(exclude=True)
class Schema(View):
    def get(self, request: Request) -> Response:
        return Response(schema.document(escape_uri_path(request.path).removesuffix("/schema/")))


@extend_schema(exclude=True)
class Nowhere(View):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        raise NotFound("There is no such route. Each one ends with a slash, and schema/ lists them.")
