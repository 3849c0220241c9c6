"""`@bid`: of the agents that could take an entry, the cheapest does. See lua/includes/auctions.lua."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, Unpack, overload

from ..agents.declarations import Declaration, HandlerOptions, Method, declare
from ..agents.handlers import Handler, Site
from ..conf import settings
from ..durations import Duration, seconds
from ..exceptions import Fail, InvalidInput
from ..space.envelope import Opened
from ..space.lanes import Lane, Sifted
from ..space.store import Store
from ..space.takes import Outcome
from .feeds import DeliveryLane, placements
from .gatherings import milliseconds

if TYPE_CHECKING:
    from ..runtime.attempt import Attempt

# How long the task that asked for a bid stays after it has given one.
KEEP_BIDS = 60.0


def cost_of(bid: object) -> float | None:
    """None declines."""
    if bid is None or bid == math.inf:
        return None
    if isinstance(bid, bool) or not isinstance(bid, Real | Decimal) or not float(bid) >= 0:
        raise InvalidInput(f"A bid is a number from 0 up, or None to decline. {bid!r:.80} is neither.")
    return float(bid)


@dataclass(frozen=True)
class AuctionLane(Lane):
    """A lane that takes only the entries that it wins.

    It bids as it sifts, by `price`, which must be quick and not raise. Without one, a BidLane sifts.
    """

    kind: str = "auction"
    price: Callable[[Store, Opened], Awaitable[float | None]] | None = None
    window: float = field(default_factory=lambda: settings().auctions.window)

    @property
    def sift_bells(self) -> list[str]:
        return super().sift_bells if self.price else []

    async def sift(self, store: Store) -> bool:
        return bool(self.price) and await super().sift(store)

    def bid(self, entry_id: str, cost: float | None = None) -> dict[str, Any]:
        said = {"id": entry_id, "queue": self.sifted, "window": milliseconds(self.window)}
        return said if cost is None else said | {"cost": cost}

    async def admissions(self, store: Store, found: list[Sifted]) -> dict[str, Any]:
        unreadable, bids = [], []
        for each in found:
            if not each.opened:
                unreadable.append(each.id)
            elif each.wanted and self.price:
                bids.append(self.bid(each.id, cost_of(await self.price(store, each.opened))))
            else:
                bids.append(self.bid(each.id, 0 if each.wanted else None))
        return {"ids": unreadable, "bids": bids}


@dataclass(frozen=True)
class _Soliciting(AuctionLane):
    """Sifts for an auction lane, and asks a `@bid` method for the costs."""

    asks: DeliveryLane = field(kw_only=True)

    @property
    def sift_bells(self) -> list[str]:
        return [f"log:{self.topic}"]

    async def sift(self, store: Store) -> bool:
        return await Lane.sift(self, store)

    async def admissions(self, store: Store, found: list[Sifted]) -> dict[str, Any]:
        rest, drafts, wanted = [], [], self.asks.filter
        keep = min(KEEP_BIDS, settings().retention.results)
        for each in found:
            # An entry that names its agent is no one else's to bid for.
            if not (each.wanted and each.opened) or each.opened.header.to == self.agent:
                rest.append(each)
            elif wanted.matches_tags(each.opened.header.tags) and wanted.matches_payload(each.opened.payload):
                name, terms = f"{self.sifted} {each.id} {each.position}", {"bids_on": self.bid(each.id)}
                drafts.append(self.asks.delivery(store, name, each.opened, keep=keep, terms=terms))
            else:
                rest.append(each._replace(wanted=False))
        return await super().admissions(store, rest) | {"entries": await placements(store, drafts)}


@dataclass(frozen=True)
class BidLane(DeliveryLane):
    soliciting: Lane | None = None

    @property
    def sift_bells(self) -> list[str]:
        assert self.soliciting
        return self.soliciting.sift_bells

    async def sift(self, store: Store) -> bool:
        assert self.soliciting
        return await self.soliciting.sift(store)


@dataclass(frozen=True, eq=False, kw_only=True)
class Bidder(Handler):
    async def handle(self, attempt: "Attempt") -> Outcome:
        returned = await attempt.call(self.input.decode(attempt.payload()))
        try:
            cost = cost_of(returned)
        except InvalidInput as error:
            raise Fail(f"The bid of {self.lane.name} was refused. {error}") from None
        return attempt.complete(cost)._replace(terms=None if cost is None else {"cost": cost})


@dataclass(frozen=True, kw_only=True)
class Bid(Declaration):
    window: Duration | None = None

    def handler(self, site: Site) -> Handler:
        takes = site.entry()
        return site.build(Bidder, self, takes, site.lane(self, takes, BidLane, kind="bid"))

    def adjust(self, site: Site, own: Handler, siblings: list[Handler]) -> list[Handler]:
        takers = [
            each
            for each in siblings
            if each.lane.kind == "take" and each.input is own.input and self.space in (None, each.lane.space)
        ]
        if len(takers) != 1:
            raise InvalidInput(
                f"A bid is for the agent's one @take of {own.input.name} that has no bid yet, and it has "
                f"{len(takers)}. {'Say which with space=.' if takers else 'Add one, in the same space.'}"
            )
        [taker] = takers
        window = settings().auctions.window if self.window is None else seconds(self.window, "window")
        old = taker.lane
        same = old.space, old.type, old.filter, old.agent, old.method
        # A changed filter on the bid makes it look again at what it had passed over.
        detail = repr(own.lane.filter.identity)
        asks = replace(own.lane, space=old.space)
        assert isinstance(asks, BidLane)
        soliciting = _Soliciting(*same, detail=detail, window=window, asks=asks)
        changed = {
            taker: replace(taker, lane=AuctionLane(*same, detail=detail, window=window)),
            own: replace(own, lane=replace(asks, soliciting=soliciting), result_space=None),
        }
        return [changed.get(each, each) for each in siblings]


@overload
def bid(method: Method, /) -> Method: ...
@overload
def bid(
    *, window: Duration | None = None, **options: Unpack[HandlerOptions]
) -> Callable[[Method], Method]: ...
def bid(method: Any = None, /, **options: Any) -> Any:
    """Makes a method price each entry that its agent's `@take` of that type could get. None declines.

    The cheapest live bidder takes it, as soon as all have answered or `window` after the first cost.
    """
    return declare("bid", Bid, method, options)
