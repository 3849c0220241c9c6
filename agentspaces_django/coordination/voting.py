"""`@propose`, `@ballot` and `@on_decision`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack, overload

from ..agents.declarations import Declaration, HandlerOptions, Method, declare_with
from ..agents.handlers import Handler, Site
from ..conf import settings
from ..durations import Duration, seconds
from ..exceptions import Fail, InvalidInput
from ..group import connect
from ..space.entries import entry_type
from ..space.envelope import Opened
from ..space.payloads import parse
from ..space.store import Store
from ..space.takes import Outcome
from . import counting
from .feeds import Reaction
from .keys import Key, KeyFields
from .proposals import (
    Ballot,
    Casting,
    Decision,
    Motion,
    Proposal,
    check_options,
    check_quorum,
    entry_id_of,
    vote_space,
)
from .reactions import NotifyLane, check_prefix, fixed_reaction, notify_lane

if TYPE_CHECKING:
    from ..runtime.attempt import Attempt


@dataclass(frozen=True, eq=False, kw_only=True)
class Proposer(Reaction):
    key: Key
    motion: Motion  # Its id is the prefix.

    async def react(self, attempt: "Attempt") -> Outcome:
        payload, store = attempt.payload(), await connect(attempt.face)
        cue = parse(payload)
        try:
            vote_id = self.motion.id + self.key.of(cue)
            entry_id = entry_id_of(store.keyring, vote_id)
        except InvalidInput as error:
            raise Fail(str(error)) from None
        [existing] = await store.poll([entry_id])
        if existing:  # Writing a question that no one will see may cost a model call.
            return attempt.complete(None)
        question = await attempt.call(self.input.decode(payload))
        motion = replace(self.motion, id=vote_id, question=question, subject=cue, tags=attempt.take.tags)
        return attempt.complete(None if question is None else motion)


@dataclass(frozen=True, kw_only=True)
class Propose(Declaration):
    prefix: str = ""
    key: KeyFields = ""
    options: Sequence[str] = Motion.options
    quorum: int | None = None
    open_for: Duration | None = None
    vote: str | None = None

    def handler(self, site: Site) -> Handler:
        takes = site.entry()
        motion = Motion(
            check_prefix(self.prefix),
            "",
            check_options(self.options),
            quorum=check_quorum(self.quorum),
            lease=settings().votes.lease if self.open_for is None else seconds(self.open_for, "lease"),
            space=vote_space(self.vote),
        )
        lane, key = notify_lane(site, self, takes, "propose"), Key(self.key, takes)
        return site.build(Proposer, self, takes, lane, key=key, motion=motion, result_space=None)


def propose(
    prefix: str = "",
    key: KeyFields = "",
    options: Sequence[str] = Motion.options,
    quorum: int | None = None,
    *,
    vote: str | None = None,
    **more: Unpack[HandlerOptions],
) -> Callable[[Method], Method]:
    """Opens a vote, named `prefix` and the field `key`, for each entry of its parameter's type.

    The method returns the question, or None for no vote. `lease` is how long the vote stays open, and `vote`
    the space that it is held in.
    """
    said = {
        "key": key,
        "options": options,
        "quorum": quorum,
        "vote": vote,
        "open_for": more.pop("lease", None),
    }
    decorator: Callable[[Method], Method] = declare_with("propose", Propose, "prefix", prefix, said | more)
    return decorator


@dataclass(frozen=True)
class _ProposalLane(NotifyLane):
    async def screen(self, store: Store, opened: Opened) -> None:
        counting.proposal_in(store, opened)


@dataclass(frozen=True, eq=False, kw_only=True)
class Judge(Reaction):
    async def react(self, attempt: "Attempt") -> Outcome:
        store, proposal = await connect(attempt.face), self.input.decode(attempt.payload())
        vote = await counting.read(store, entry_id_of(store.keyring, proposal.id), ballots=False)
        if vote is None or vote.is_due or not (vote.gathering.is_open or vote.gathering.state == "failed"):
            return attempt.complete(None)
        said = await attempt.call(proposal)
        if said is None:
            return attempt.complete(None)
        # An unknown option raises, as another attempt would ask a model afresh.
        ballot = Ballot(id=vote.proposal.id, option=vote.proposal.option(said))
        return attempt.complete(Casting(ballot, vote.space, vote.voter(store, self.lane.agent)))


@dataclass(frozen=True, kw_only=True)
class Judging(Declaration):
    prefix: str = ""

    def handler(self, site: Site) -> Handler:
        said = replace(self, space=vote_space(self.space), result_space=None)
        return fixed_reaction(site, said, entry_type(Proposal), "ballot", self.prefix, _ProposalLane, Judge)


@overload
def ballot(method: Method, /) -> Method: ...
@overload
def ballot(prefix: str = "", **options: Unpack[HandlerOptions]) -> Callable[[Method], Method]: ...
def ballot(prefix: Any = "", **options: Any) -> Any:
    """Gives a method each Proposal whose id starts with `prefix`. It returns an option; None abstains."""
    return declare_with("ballot", Judging, "prefix", prefix, options)


@dataclass(frozen=True)
class _DecisionLane(NotifyLane):
    async def screen(self, store: Store, opened: Opened) -> None:
        await counting.decision_in(store, opened)


@dataclass(frozen=True, kw_only=True)
class OnDecision(Declaration):
    prefix: str = ""

    def handler(self, site: Site) -> Handler:
        said = replace(self, space=vote_space(self.space))
        return fixed_reaction(site, said, entry_type(Decision), "on_decision", self.prefix, _DecisionLane)


@overload
def on_decision(method: Method, /) -> Method: ...
@overload
def on_decision(prefix: str = "", **options: Unpack[HandlerOptions]) -> Callable[[Method], Method]: ...
def on_decision(prefix: Any = "", **options: Any) -> Any:
    """Gives a method the Decision of each vote whose id starts with `prefix`."""
    return declare_with("on_decision", OnDecision, "prefix", prefix, options)
