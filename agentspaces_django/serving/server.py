"""The fleet's own agent that answers model requests."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import blake2b
from typing import TYPE_CHECKING

from ..agents.handlers import Handler
from ..agents.registry import Agent
from ..conf import extension, settings
from ..coordination.auctions import AuctionLane, cost_of
from ..exceptions import EntryRejected, LeaseLost, RedisUnavailable
from ..group import connect
from ..runtime.take import Take
from ..space import names
from ..space.drafts import Draft
from ..space.entries import entry_type
from ..space.envelope import Header, Opened, new_id
from ..space.faces import AWAITING
from ..space.filters import Filter
from ..space.lanes import Lane
from ..space.store import Store
from ..space.takes import Completion, Outcome
from ..usage.meter import Attribution
from . import media
from .callers import Callers
from .catalog import matches
from .chunks import Late
from .policies import Asked
from .relay import Relay
from .wire import ANSWER, ELSEWHERE, LATE, REQUEST, Piece, Refusal, for_provider, read_request

if TYPE_CHECKING:
    from ..runtime.attempt import Attempt

logger = logging.getLogger(__name__)

# The bid of a server that declines. If it wins even so, the caller hears at once that no one will serve it.
RELUCTANT = 1e300

_callers = Callers()


@dataclass
class ModelRequest:
    """The body of a request to OpenAI's API."""

    model: str


class ModelServer:
    """Calls model providers for the processes that have no keys."""


@dataclass(frozen=True)
class _Addressed(Lane):
    """It leaves alone the requests that are under auction."""

    @cached_property
    def queues(self) -> list[str]:
        return [names.addressed_queue(self.topic, self.agent)]


def _bid(request: Opened) -> float | None:
    tags = request.header.tags
    asked = Asked(
        tags["model"],
        tags["path"],
        request.writer,
        request.header.owner,
        json.loads(tags["headers"]) if "headers" in tags else {},
        int(tags.get(media.STORED, len(request.payload))),
        len(_callers.waiting),
    )
    bid = extension(settings().model_server.router).bid(asked)
    return cost_of(bid)


async def _price(server: str, store: Store, request: Opened) -> float | None:
    """The caller names the servers that it would believe, and that have not failed it yet."""
    if server not in request.header.tags.get("servers", "").split():
        return None
    with suppress(Exception):  # Should it win, the router raises again, and the caller is told.
        if (bid := _bid(request)) is not None:
            return bid
    return RELUCTANT


@dataclass(frozen=True, eq=False, kw_only=True)
class _Serving(Handler):
    models: list[str] = field(default_factory=list)

    async def handle(self, attempt: "Attempt") -> Outcome:
        """Every failure is an answer: the caller is waiting, and decides what to try next."""
        take, store = attempt.take, await connect(AWAITING)
        keep = settings().model_server.response_lease
        try:
            piece = await self._reply(store, take, attempt.payload())
            payload, tags = await media.pack(store, piece.data, keep, must_fit=False)
        except (LeaseLost, RedisUnavailable):
            raise
        except Exception as error:
            piece = _as_answer(error)
            payload, tags = piece.data, {}
        agent = take.agent.partition("/")[2]
        header = Header(new_id(), "", ANSWER, tags | piece.tags(), answers=take.id, agent=agent, keep=keep)
        return Completion(take.claim, [Draft(header, payload)])

    async def _reply(self, store: Store, take: Take, payload: bytes) -> Piece:
        # A take does not say who signed.
        opened = await store.open(take.id, take.claim.envelope, whole=False)
        header, tags = take.header, take.header.tags
        if not matches(tags["model"], self.models) or _bid(opened) is None:
            message = f"Every server of model {tags['model']!r} declined the request."
            raise Refusal(503, "declined", message, note=ELSEWHERE)
        request, said = read_request("POST", tags["path"], await media.unpack(store, payload, tags))
        if request.model != tags["model"]:
            raise Refusal(400, "invalid_model", "The body names another model than the request does.")
        if "headers" in tags:
            request.headers = for_provider(json.loads(tags["headers"]).items())
        request.query = tags.get("query", "")
        agent = opened.writer if header.agent else ""
        who = Attribution(opened.peer, agent, header.owner or "", tags.get("tree", ""), tags.get("task", ""))
        async with _callers.watching(store, tags["process"]):
            return await Relay(store, take, request, bool(said.get("stream")), who).run()


def _as_answer(error: Exception) -> Piece:
    match error:
        case Refusal():
            return error.piece()
        case Late():
            return Refusal(502, "stream_broken", "Another server began the stream.", note=LATE).piece()
        case EntryRejected():
            return Refusal(502, "rejected", f"The request was rejected, as {error}.", retry=True).piece()
    logger.error("Could not serve a model request", exc_info=error)
    message = f"The model server failed with {type(error).__name__}. Its log says more."
    return Refusal(500, "server_error", message, retry=None, note=ELSEWHERE).piece()


def _name(models: list[str]) -> str:
    """Processes with one name are replicas. So servers that are set up differently get different names."""
    conf = settings().model_server
    urls = sorted(str(each.base_url).rpartition("@")[2] for each in settings().providers.values())
    traits = [models, conf.routing, sorted(conf.prices.items()), conf.catalog, conf.router, urls]
    return conf.name or f"model_server.{blake2b(repr(traits).encode(), digest_size=4).hexdigest()}"


def model_server() -> Agent:
    conf = settings().model_server
    models = sorted(set(extension(conf.catalog).models()))
    name, takes = _name(models), entry_type(ModelRequest)
    place = conf.space, REQUEST, Filter(takes.schema), f"{settings().peer}/{name}", "serve"
    bids = conf.routing == "price"
    lane = AuctionLane(*place, price=partial(_price, place[3])) if bids else _Addressed(*place, "model")
    handler = _Serving(
        lane=lane,
        input=takes,
        outputs=(),
        description=f"Serves {', '.join(models)}",
        is_async=True,
        lease=conf.lease,
        attempts=3,
        concurrency=conf.concurrency,
        result_space=None,
        own_output=False,
        about={"models": models, "keep": conf.response_lease},
        models=models,
    )
    return Agent(
        ModelServer, name, str(ModelServer.__doc__), [handler], built_in=True, instance=ModelServer()
    )
