"""What rules come to in effect, in the words that both the admin and the commands use."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import wraps
from typing import NamedTuple, ParamSpec

from django.utils import timezone

from ..conf import settings
from ..exceptions import FleetError, choices
from ..group import prepare
from ..models import Admission, AllowlistEntry, Grant, Operation, Surface
from ..models.rules import SPACE_OPERATIONS
from ..space.faces import BLOCKING, block
from ..space.verdicts import Verdict
from ..trust.keys import policy_of
from ..trust.policy import Policy
from .known import Known
from .needs import needs

P = ParamSpec("P")

# The operations that a space's admission governs.
ADMITTED = (*SPACE_OPERATIONS, Operation.VOTE)


class Lockout(NamedTuple):
    who: str
    operation: str

    def __str__(self) -> str:
        return f"{self.who} ({self.operation})"


def current() -> Policy:
    """The policy that the fleet enforces, as the database has it now. It needs no Redis."""
    keyring = block(prepare(BLOCKING)).blocking.keyring
    keyring.refresh()
    return policy_of(keyring.trust)


def answer(policy: Policy, who: str, operation: str, scope: str) -> Verdict:
    """Whether `who` may do that now. A surface as `operation` asks whether it is on that allowlist."""
    if operation in Surface.values:
        return listing(policy, operation, who)
    verdict = policy.decide(who, operation, scope)
    if operation == Operation.TAKE and policy.pauses(who, scope):
        if verdict.allowed:
            return Verdict(False, f"it is paused in {scope!r}, although {verdict.reason}")
        return Verdict(False, f"{verdict.reason}, and it is also paused there")
    return verdict


def listing(policy: Policy, surface: str, name: str) -> Verdict:
    allowed = policy.lists(surface, name)
    for row in ("*", f"{name.partition('/')[0]}/*", name):
        if policy.allowlist.get((surface, row)) == allowed:
            return Verdict(allowed, f"the {surface} allowlist {'allows' if allowed else 'excludes'} {row}")
    return Verdict(allowed, f"no row of the {surface} allowlist covers {name}")


def idle(policy: Policy, grant: Grant) -> str:
    """Why a grant has no effect, if it has none."""
    if grant.expires and grant.expires <= timezone.now():
        return "it has expired"
    if barred := policy.barred.get(grant.peer.name):
        return barred
    # Whatever a space's admission, a vote grant that names an agent gives it a ballot apart from its peer's.
    if grant.operation not in ADMITTED or (grant.operation == Operation.VOTE and grant.agent):
        return ""
    return _admits_nothing(policy, grant)


def _admits_nothing(policy: Policy, grant: Grant) -> str:
    if grant.scope == "*":
        modes = set(policy.admissions.values())
        if Admission.ALLOWLIST in modes or (Admission.CREDENTIAL in modes and grant.expires):
            return ""
        if Admission.CREDENTIAL in modes:
            return "the spaces that ask for grants count only those that expire"
        return "no space asks for grants"
    match policy.admissions.get(grant.scope, Admission.GROUP):
        case Admission.GROUP:
            return f"space {grant.scope!r} admits every active peer"
        case Admission.AUTHORIZER:
            return f"space {grant.scope!r} is left to the authorizer"
        case Admission.CREDENTIAL if not grant.expires:
            return f"space {grant.scope!r} counts only grants that expire"
    return ""


def lockouts(policy: Policy, known: Known, space: str, admission: str) -> list[Lockout]:
    """What the space's live agents, and peers' own code, may do there now and could not under `admission`."""
    after = replace(policy, admissions={**policy.admissions, space: admission})
    uses = [
        Lockout(agent, operation)
        for agent, card in sorted(known.live.items())
        for operation in needs(card, space)
    ]
    running = {policy.peer, *(card.peer for card in known.live.values())}
    uses += [Lockout(peer, Operation.WRITE.value) for peer in sorted(running)]
    return [
        use for use in uses if policy.decide(*use, space).allowed and not after.decide(*use, space).allowed
    ]


def _notes(find: Callable[P, Iterator[str]]) -> Callable[P, list[str]]:
    """A change stands even if the policy cannot be read to comment on it."""

    @wraps(find)
    def notes(*args: P.args, **kwargs: P.kwargs) -> list[str]:
        found: list[str] = []
        try:
            found.extend(find(*args, **kwargs))
        except FleetError as error:
            found.append(f"The effect could not be worked out: {error}")
        return found

    return notes


@_notes
def of_granting(known: Known, grant: Grant) -> Iterator[str]:
    yield from known.doubt_agent(grant.subject)
    if grant.operation in SPACE_OPERATIONS:
        yield from known.doubt_space(grant.scope)
    policy, votes = current(), grant.operation == Operation.VOTE
    held = settings().votes.spaces
    if votes and grant.scope not in ("*", *held):
        yield f"This project holds no votes in {grant.scope!r}. {choices(grant.scope, held)}"
    if reason := idle(policy, grant):
        yield f"This grant has no effect now, as {reason}."
    elif votes and not grant.agent:
        yield f"In other peers' votes, the agents of {grant.subject} that no grant names share one ballot."
    elif votes and (reason := _admits_nothing(policy, grant)):
        yield f"This grant only gives {grant.subject} a ballot of its own in other peers' votes, as {reason}."
    card = (known.agents | known.built_in).get(grant.subject)
    for operation in needs(card, grant.scope) if card and grant.operation in ADMITTED else ():
        verdict = policy.judge(grant.subject, operation, grant.scope)
        if operation != grant.operation and verdict and not verdict.allowed and not reason:
            yield f"{grant.subject} also needs {operation} on {grant.scope!r}."


@_notes
def of_revoking(known: Known, grant: Grant) -> Iterator[str]:
    """Whatever `grant` covered, and is permitted without it."""
    policy = current()
    others = [each for each in policy.grants if each.operation == grant.operation]
    subjects = {
        grant.subject,
        *(each.subject for each in others if each.subject.startswith(f"{grant.subject}/")),
    }
    scopes = {grant.scope}
    if grant.scope == "*":
        scopes = {each.scope for each in others} - {"*"}
        if grant.operation == Operation.VOTE:
            scopes |= set(settings().votes.spaces)
        else:
            scopes |= set(known.spaces) if grant.operation in SPACE_OPERATIONS else {"*"}
    for scope in sorted(scopes):
        for who in sorted(subjects):
            if (verdict := policy.decide(who, grant.operation, scope)).allowed:
                yield f"{who} may still {grant.operation} on {scope!r}, as {verdict.reason}."
                if who == grant.subject:
                    break
    if (
        grant.operation == Operation.VOTE
        and grant.agent
        and not policy.names(grant.subject, grant.operation, grant.scope)
    ):
        yield f"In other peers' votes, {grant.subject} now shares one ballot with the rest of its peer."


@_notes
def of_admitting(known: Known, space: str, admission: str) -> Iterator[str]:
    """To be asked before the change is saved."""
    yield from known.doubt_space(space)
    if locked := lockouts(current(), known, space, admission):
        yield f"Locked out of {space!r}: {', '.join(map(str, locked))}."


@_notes
def of_listing(known: Known, row: AllowlistEntry) -> Iterator[str]:
    if row.surface != Surface.MODELS:
        yield from known.doubt_agent(row.name)
    policy = current()
    verdict = listing(policy, row.surface, row.name)
    rest = {key: allowed for key, allowed in policy.allowlist.items() if key != (row.surface, row.name)}
    without = listing(replace(policy, allowlist=rest), row.surface, row.name)
    if verdict.allowed != row.allowed:
        yield f"This row has no effect now, as {verdict.reason}."
    elif row.allowed and without.allowed:
        yield f"This row adds nothing now, as {without.reason}."


@_notes
def of_unlisting(row: AllowlistEntry) -> Iterator[str]:
    policy = current()
    verdict = listing(policy, row.surface, row.name)
    if verdict.allowed:
        yield f"{row.name} is {'still' if row.allowed else 'now'} allowed, as {verdict.reason}."
    elif row.allowed and row.name.endswith("*"):
        names = [name for surface, name in policy.allowlist if surface == row.surface]
        if left := sorted(n for n in names if n.startswith(row.name[:-1]) and policy.lists(row.surface, n)):
            yield f"Still allowed, by rows of their own: {', '.join(left)}."
