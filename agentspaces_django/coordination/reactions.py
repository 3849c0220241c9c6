"""`@notify`, and the lane that the reactions to votes and estimates share with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Unpack, get_args, overload

from ..agents.declarations import SAME_SPACE, Declaration, HandlerOptions, Method, declare
from ..agents.handlers import Handler, Site, default_space
from ..exceptions import EntryRejected, InvalidInput, choices
from ..models import Surface
from ..space import names
from ..space.drafts import Draft
from ..space.entries import EntryType
from ..space.envelope import Opened
from ..space.payloads import parse
from ..space.store import Store
from .feeds import FeedLane, Item, Placement, Reaction

Event = Literal["written", "taken", "completed", "expired", "reappeared"]


def _is_under(prefix: str, name: str) -> bool:
    """What outside clients open reaches only the handlers that ask for it."""
    outside = f"{Surface.MCP}:"
    return name.startswith(prefix) and name.startswith(outside) == prefix.startswith(outside)


def _id_of(opened: Opened) -> str:
    match parse(opened.payload):
        case {"id": str(found)}:
            return found
    raise InvalidInput(f"This {opened.header.type} has no id.")


@dataclass(frozen=True)
class NotifyLane(FeedLane):
    prefix: str | None = None  # It wants only entries whose `id` starts so.

    async def receive(self, store: Store, item: Item, opened: Opened) -> list[Draft | Placement]:
        header = opened.header
        if (header.space, header.type, header.lane) != (self.space, self.type, None):
            raise EntryRejected("it was not written for this handler")
        if header.echo == self.name or not self.filter.matches_tags(header.tags):
            return []
        opened = await store.fill(opened)
        if not self.filter.matches_payload(opened.payload):
            return []
        if self.prefix is not None and not _is_under(self.prefix, _id_of(opened)):
            return []
        await self.screen(store, opened)
        return [self.delivery(store, f"{self.feeds[0]} {item.name}", opened)]

    async def screen(self, store: Store, opened: Opened) -> None:
        """Raises EntryRejected for an entry that only looks like what the lane waits for."""


def notify_lane(
    site: Site,
    said: Declaration,
    takes: EntryType,
    kind: str,
    on: str = "written",
    cls: Any = NotifyLane,
    **more: Any,
) -> Any:
    space = default_space(said.space)
    return site.lane(
        said, takes, cls, kind=kind, feeds=(names.feed(names.topic(space, takes.name), on),), **more
    )


def check_prefix(prefix: object) -> str:
    if not isinstance(prefix, str):
        raise InvalidInput(f"prefix={prefix!r} must be text.")
    return prefix


@dataclass(frozen=True, kw_only=True)
class Notify(Declaration):
    on: str = "written"

    def handler(self, site: Site) -> Handler:
        if self.on not in get_args(Event):
            raise InvalidInput(f"on={self.on!r} is not an event. {choices(self.on, get_args(Event))}")
        takes = site.entry()
        return site.build(Reaction, self, takes, notify_lane(site, self, takes, "notify", self.on))


@overload
def notify(method: Method, /) -> Method: ...
@overload
def notify(*, on: Event = "written", **options: Unpack[HandlerOptions]) -> Callable[[Method], Method]: ...
def notify(method: Any = None, /, **options: Any) -> Any:
    """Calls a method, once per agent, for each entry of its parameter's type that `on` happens to.

    It takes nothing from the space, and misses nothing while its agent is down.
    """
    return declare("notify", Notify, method, options)


def fixed_reaction(
    site: Site,
    said: Declaration,
    takes: EntryType,
    kind: str,
    prefix: str,
    lane: type[NotifyLane],
    handler: type[Reaction] = Reaction,
) -> Handler:
    """A reaction to one of the fleet's own types. What it returns goes where the project's work is."""
    name = takes.cls.__name__
    site.expect(1, f"A method with @{kind} takes self and one {name}.")
    if site.hints.get(site.parameters[0].name, takes.cls) not in (takes.cls, Any):
        raise InvalidInput(
            f"A method with @{kind} is given an agentspaces_django.{name}. Correct its type hint."
        )
    if said.result_space == SAME_SPACE:
        said = replace(said, result_space=default_space(None))
    return site.build(
        handler, said, takes, notify_lane(site, said, takes, kind, cls=lane, prefix=check_prefix(prefix))
    )
