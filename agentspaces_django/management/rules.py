"""Subcommands for grants, admission, allowlists and pauses."""

import sys
from argparse import ArgumentParser
from datetime import timedelta
from typing import Any, TypeVar

from django.core.management.base import CommandError
from django.db.models import QuerySet
from django.utils import timezone

from ..conf import settings
from ..durations import seconds
from ..exceptions import InvalidInput, choices
from ..models import Admission, AllowlistEntry, Fleet, Grant, Operation, Pause, SpaceRule, Surface
from ..models.rules import SPACE_OPERATIONS, Rule
from ..operating import effects
from ..operating.known import Known
from ..operating.question import pose
from .output import Lines, Options, notes, subcommand

R = TypeVar("R", bound=Rule)

_WHO = "An agent, as NAME or PEER/NAME, or a whole peer."
_FORCE = "Accept a name that is not known."


def _grant_arguments(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("who", help=_WHO)
    parser.add_argument("operation", help=", ".join(Operation.values))
    parser.add_argument("scope", help="A space, model or asset, or '*' for every one.")
    return parser


def add_to(actions: Any) -> None:
    parser = _grant_arguments(subcommand(actions, "grant", _grant, "Let an agent or a peer do something."))
    parser.add_argument("--expires", help="Its lifetime from now, such as 12h. By default it never expires.")
    _grant_arguments(subcommand(actions, "revoke", _revoke, "Delete a grant."))
    parser = subcommand(actions, "admit", _admit, "Say who may use a space.")
    parser.add_argument("space")
    parser.add_argument("mode", help=", ".join(Admission.values))
    parser.add_argument("--force", action="store_true", help=_FORCE)
    parser = subcommand(actions, "allow", _allow, "Put an agent or a model on a surface's allowlist.")
    parser.add_argument("surface", help=", ".join(Surface.values))
    parser.add_argument("name", help="NAME, PEER/NAME, 'PEER/*' or '*'. For models, a model's name or '*'.")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--exclude", action="store_true", help="Keep it off, whatever other rows say.")
    instead.add_argument("--remove", action="store_true", help="Delete its row.")
    pause = subcommand(actions, "pause", _pause, "Stop handlers from taking new work.")
    pause.add_argument("--force", action="store_true", help=_FORCE)
    resume = subcommand(actions, "resume", _resume, "End a pause.")
    resume.add_argument("--all", action="store_true", help="End every pause.")
    for parser in (pause, resume):
        parser.add_argument("agent", nargs="?", help="NAME or PEER/NAME. By default, every agent.")
        parser.add_argument("--space", help="By default, every space.")
    parser = subcommand(actions, "may", _may, "Say whether an agent may do something, and why.")
    parser.add_argument("who", help=_WHO)
    parser.add_argument("operation", help="An operation, or a surface to ask about its allowlist.")
    parser.add_argument("scope", nargs="?", default="", help="A space, model or asset.")
    parser.add_argument("--check", action="store_true", help="Exit with status 1 if it may not.")


def _one_of(value: str, known: list[str], what: str) -> str:
    if value not in known:
        raise InvalidInput(f"There is no {what} {value!r}. {choices(value, known)}")
    return value


def _rows(model: type[R], **identity: Any) -> QuerySet[R]:
    Fleet.start(settings().group)
    return model.objects.filter(group=settings().group, **identity)


def _put(model: type[R], identity: dict[str, Any], **values: Any) -> tuple[R, bool]:
    """The row that has this identity and these values, and whether anything had to change."""
    rows = _rows(model, **identity)
    if row := rows.first():
        changed = bool(values and rows.exclude(**values).update(**values))
        row.refresh_from_db()
        return row, changed
    row = model(**identity, **values)
    row.full_clean()
    row.save()
    return row, True


def _refuse(doubts: list[str], options: Options) -> None:
    """A slip in a restriction would leave open what was meant to be closed."""
    if doubts and not options["force"]:
        raise CommandError(f"{' '.join(doubts)} If the name is right, add --force.")


def _identity(known: Known, options: Options) -> dict[str, Any]:
    operation = _one_of(options["operation"], Operation.values, "operation")
    peer, agent = known.subject(options["who"])
    return {"peer": peer, "agent": agent, "operation": operation, "scope": options["scope"]}


def _grant(options: Options) -> Lines:
    expires = None
    if options["expires"] is not None:
        expires = timezone.now() + timedelta(seconds=seconds(options["expires"], "--expires"))
    known = Known()
    grant, changed = _put(Grant, _identity(known, options), expires=expires)
    until = f"until {expires.isoformat(' ', 'seconds')}" if expires else "with no expiry"
    yield f"{'Granted' if changed else 'Already granted:'} {grant}, {until}."
    yield from notes([known.problem], effects.of_granting(known, grant))


def _revoke(options: Options) -> Lines:
    known = Known()
    identity = _identity(known, options)
    grant, doubts = Grant(**identity), []
    if _rows(Grant, **identity).delete()[0]:
        yield f"Revoked {grant}."
    else:
        yield f"Nothing changed: there is no grant of {grant}."
        doubts = known.doubt_agent(grant.subject)
        doubts += known.doubt_space(grant.scope) if grant.operation in SPACE_OPERATIONS else []
    yield from notes([known.problem], doubts, effects.of_revoking(known, grant))


def _admit(options: Options) -> Lines:
    space, mode, known = options["space"], _one_of(options["mode"], Admission.values, "admission"), Known()
    _refuse(known.doubt_space(space), options)
    found = effects.of_admitting(known, space, mode)
    before = _rows(SpaceRule, name=space).values_list("admission", flat=True).first() or Admission.GROUP
    _put(SpaceRule, {"name": space}, admission=mode)
    yield f"The admission of space {space!r} is {'already' if before == mode else 'now'} {mode}."
    yield from notes([known.problem], found)


def _allow(options: Options) -> Lines:
    surface, known = _one_of(options["surface"], Surface.values, "surface"), Known()
    name = known.listed(surface, options["name"])
    identity = {"surface": surface, "name": name}
    if not options["remove"]:
        row, changed = _put(AllowlistEntry, identity, allowed=not options["exclude"])
        state = "allowed" if row.allowed else "excluded"
        yield f"{name} is {'now' if changed else 'already'} {state} for {surface}."
        yield from notes([known.problem], effects.of_listing(known, row))
        return
    rows = _rows(AllowlistEntry, **identity)
    gone = rows.first() or AllowlistEntry(**identity)
    if rows.delete()[0]:
        yield f"Removed the row for {name} from the {surface} allowlist."
    else:
        names = _rows(AllowlistEntry, surface=surface).values_list("name", flat=True)
        yield f"Nothing changed: the {surface} allowlist has no row for {name}. {choices(name, names)}"
    yield from notes([known.problem], effects.of_unlisting(gone))


def _paused(known: Known, options: Options) -> dict[str, str]:
    if "" in (options["agent"], options["space"]):  # As from an unset shell variable.
        raise CommandError("A name is empty. To mean every agent or space, leave it out.")
    return {
        "agent": known.agent(options["agent"]) if options["agent"] else "",
        "space": options["space"] or "",
    }


def _doubts(known: Known, agent: str, space: str) -> list[str]:
    return known.doubt_agent(agent or "*") + known.doubt_space(space or "*")


def _pause(options: Options) -> Lines:
    known = Known()
    identity = _paused(known, options)
    _refuse(_doubts(known, **identity), options)
    pause, changed = _put(Pause, identity | {"worker": ""})
    yield f"Began a {pause}. Work in hand will finish." if changed else f"There is already a {pause}."
    card = known.agents.get(pause.agent)
    if card and pause.space and card not in known.takers(pause.space):
        yield from notes([f"No handler of {pause.agent} takes from {pause.space!r}."])


def _resume(options: Options) -> Lines:
    if options["all"] and (options["agent"] or options["space"]):
        raise CommandError("Name the pause to end, or give --all, but not both.")
    known = Known()
    identity = _paused(known, options)
    pauses = _rows(Pause, worker="")  # A drained worker may be about to lose its host.
    rows = pauses.all() if options["all"] else pauses.filter(**identity)
    ended = [f"Ended the {each}." for each in rows]
    rows.delete()
    yield from ended or [f"Nothing changed: there is no {'pause' if options['all'] else Pause(**identity)}."]
    overlapping = pauses.filter(**{f"{field}__in": ("", value) for field, value in identity.items() if value})
    yield from notes(
        [] if ended else _doubts(known, **identity), (f"The {each} remains." for each in overlapping)
    )


def _may(options: Options) -> Lines:
    operation = _one_of(options["operation"], Operation.values + Surface.values, "operation or surface")
    known = Known()
    question = pose(known, options["who"], operation, options["scope"])
    allowed, reason = effects.answer(effects.current(), *question)
    word, may = ("Yes", "may") if allowed else ("No", "may not")
    yield f"{word}: {question.who} {may} {question.deed}, as {reason}."
    yield from notes([known.problem], question.doubts(known))
    if options["check"] and not allowed:
        sys.exit(1)
