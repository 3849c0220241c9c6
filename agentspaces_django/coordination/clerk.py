"""The fleet's own agent, in every worker, that stores decisions and estimates when Redis wakes it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..agents.declarations import Declaration
from ..agents.handlers import Handler, Site
from ..agents.registry import Agent
from ..agents.returns import Tagged, encode_entry
from ..conf import settings
from ..exceptions import EntryRejected, Fail
from ..group import connect
from ..space.entries import entry_type
from ..space.envelope import Header, Opened
from ..space.lanes import Claim, Lane
from ..space.store import Store
from ..space.takes import Outcome, Release
from ..space.verdicts import UnknownContentKey
from ..tasks import sending
from . import counting, epochs, gatherings
from .epochs import Epoch
from .gatherings import common_owner
from .proposals import CLERK, Proposal

if TYPE_CHECKING:
    from ..runtime.attempt import Attempt


@dataclass(frozen=True, eq=False, kw_only=True)
class Counter(Handler):
    async def handle(self, attempt: "Attempt") -> Outcome:
        store, take = await connect(attempt.face), attempt.take
        vote = await counting.read(store, take.id)
        if vote is None:
            raise Fail("This Proposal opened no vote. Use fleet.votes.propose, @propose or a Motion.")
        count = await vote.count(store)
        if count.winner is None and not vote.is_due:
            return Release(take.claim, "gather", seen=vote.gathering.count)
        completion = attempt.complete(Tagged(vote.decision(count), take.tags))
        completion.outputs[0].header = completion.outputs[0].header._replace(keep=take.header.keep)
        return completion


@dataclass(frozen=True)
class EpochLane(Lane):
    async def open(self, store: Store, claim: Claim) -> Opened:
        """Each contribution is checked by itself, so an epoch outlasts its first contributor's rights."""
        try:
            return await super().open(store, claim)
        except UnknownContentKey:
            raise
        except EntryRejected:
            if await gatherings.read(store, claim.id, parts=False) is None:
                raise
            return Opened(Header(claim.id, self.space, self.type, {}), store.keyring.peer, b"", None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Summer(Handler):
    async def handle(self, attempt: "Attempt") -> Outcome:
        store, take = await connect(attempt.face), attempt.take
        epoch = await gatherings.read(store, take.id)
        if epoch is None:
            raise Fail("This is no epoch. Use fleet.aggregates.contribute or a Contribution.")
        if epoch.terms.get("crowded"):
            raise Fail(epochs.CROWDED)
        if epoch.count > epoch.terms.get("seen", 0):  # Or else it was woken to end.
            estimate, headers = await epochs.summed(store, epoch, settled=True)
            if estimate:
                options: sending.Options = {
                    "tags": take.tags,
                    "owner": common_owner(each.owner for each in headers),
                }
                draft = sending.draft(encode_entry(estimate), self.lane.space, options, owed=False)
                draft.header = draft.header._replace(
                    id=store.keyring.digest(b"estimate", headers[-1].id.encode()),
                    hops=max(each.hops for each in headers),
                    root=None,
                )
                await sending.send_now(attempt.face, [draft])
        return Release(take.claim, "gather", seen=epoch.count)


class Clerk:
    """Counts votes and sums epochs."""

    async def count(self, proposal: Proposal) -> None:
        """Stores a vote's decision."""

    async def sum(self, epoch: Epoch) -> None:
        """Writes an epoch's estimate."""


def agents() -> list[Agent]:
    conf = settings()
    counts, sums = (Site(Clerk, f"{conf.peer}/{CLERK}", name) for name in ("count", "sum"))
    handlers: list[Handler] = [
        counts.build(Counter, Declaration(space=space), entry_type(Proposal)) for space in conf.votes.spaces
    ]
    said, epoch = Declaration(space=conf.aggregates.space), entry_type(Epoch)
    handlers.append(sums.build(Summer, said, epoch, sums.lane(said, epoch, EpochLane)))
    return [Agent(Clerk, CLERK, Clerk.__doc__ or "", handlers, built_in=True, instance=Clerk())]
