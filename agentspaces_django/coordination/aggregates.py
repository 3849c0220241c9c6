"""`fleet.aggregates` and `@on_estimate`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack, overload

from ..agents.declarations import Declaration, HandlerOptions, Method, declare_with
from ..agents.handlers import Handler, Site
from ..conf import settings
from ..durations import Duration, patience
from ..exceptions import InvalidInput
from ..group import connect
from ..space.entries import entry_type
from ..space.faces import AWAITING, BLOCKING, Face, block
from ..space.filters import Tags
from ..tasks.waiting import poll_until
from . import epochs, gatherings
from .acting import perform
from .epochs import Contribution, Estimate
from .gatherings import MOST_PARTS
from .reactions import NotifyLane, fixed_reaction


class ContributionOptions(TypedDict, total=False):
    expected: int | None
    quiet: Duration | None
    tags: Tags


async def contribute(face: Face, contribution: Contribution, owner: Any = None) -> None:
    _, replies = await perform(face, contribution, owner)
    if replies[1:] in (["late"], ["crowded"]):
        raise InvalidInput(
            f"Epoch {contribution.epoch!r} is full ({MOST_PARTS:,} contributions), or was cancelled."
        )


async def estimate(face: Face, epoch: str, timeout: Duration | None) -> Estimate | None:
    store = await connect(face)
    entry_id = epochs.entry_id_of(store.keyring, epoch)

    async def settled() -> bool:
        found = await gatherings.read(store, entry_id, parts=False)
        return found is not None and epochs.settles_in(found) <= 0

    if limit := patience(timeout):
        await poll_until(face, settled, limit)
    found = await gatherings.read(store, entry_id)
    if found is None:
        return None
    if found.terms.get("crowded"):
        raise InvalidInput(epochs.CROWDED)
    return (await epochs.summed(store, found, settled=epochs.settles_in(found) <= 0)).estimate


class Aggregates:
    def contribute(
        self, epoch: str, value: float, *, owner: Any = None, **options: Unpack[ContributionOptions]
    ) -> None:
        """Adds a number to an epoch. Every contribution counts, also several from one agent."""
        block(contribute(BLOCKING, Contribution(epoch, value, **options), owner))

    async def acontribute(
        self, epoch: str, value: float, *, owner: Any = None, **options: Unpack[ContributionOptions]
    ) -> None:
        await contribute(AWAITING, Contribution(epoch, value, **options), owner)

    def estimate(self, epoch: str, timeout: Duration | None = 0) -> Estimate | None:
        """The epoch so far, or None if it has nothing. `timeout` waits for it to settle."""
        return block(estimate(BLOCKING, epoch, timeout))

    async def aestimate(self, epoch: str, timeout: Duration | None = 0) -> Estimate | None:
        return await estimate(AWAITING, epoch, timeout)


@dataclass(frozen=True, kw_only=True)
class OnEstimate(Declaration):
    prefix: str = ""

    def handler(self, site: Site) -> Handler:
        if self.space not in (None, space := settings().aggregates.space):
            raise InvalidInput(
                f"Estimates are written to {space!r}, and not to {self.space!r}. Leave space= out."
            )
        return fixed_reaction(
            site, replace(self, space=space), entry_type(Estimate), "on_estimate", self.prefix, NotifyLane
        )


@overload
def on_estimate(method: Method, /) -> Method: ...
@overload
def on_estimate(prefix: str = "", **options: Unpack[HandlerOptions]) -> Callable[[Method], Method]: ...
def on_estimate(prefix: Any = "", **options: Any) -> Any:
    """Gives a method the Estimate of each epoch whose name starts with `prefix`, whenever that settles."""
    return declare_with("on_estimate", OnEstimate, "prefix", prefix, options)
