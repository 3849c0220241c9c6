"""`@reduce`: folds the entries that share a key into one state, one at a time."""

import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from ..agents.declarations import Declaration, HandlerOptions, Method, declare_with
from ..agents.handlers import Handler, Site, entry_classes
from ..agents.returns import Tagged
from ..exceptions import EntryRejected, Fail, InvalidInput
from ..group import connect
from ..space.entries import EntryType, entry_type
from ..space.envelope import Header
from ..space.keyring import Keyring
from ..space.lanes import Lane, Sifted
from ..space.payloads import dump, parse
from ..space.store import Store
from ..space.takes import Completion, Outcome
from ..space.verdicts import UnknownContentKey
from .keys import Key, KeyFields

if TYPE_CHECKING:
    from ..runtime.attempt import Attempt


@dataclass(frozen=True)
class ReduceLane(Lane):
    key: Key = field(kw_only=True)
    per_owner: bool = False

    def state_name(self, keyring: Keyring, header: Header, payload: bytes) -> str:
        """It does not depend on the filter, so a state outlives a change of that."""
        owner = header.owner if self.per_owner else None
        return keyring.digest(b"state", dump([self.name, self.key.of(parse(payload)), owner]))

    async def admissions(self, store: Store, found: list[Sifted]) -> dict[str, Any]:
        lines = {}
        for each in found:
            if each.wanted and each.opened:
                try:
                    state = self.state_name(store.keyring, each.opened.header, each.opened.payload)
                except ValueError:
                    continue  # It stands in no line, and its attempt says why.
                lines[each.id] = state + self.sifted[-16:]
        return await super().admissions(store, found) | {"lines": lines}


@dataclass(frozen=True, eq=False, kw_only=True)
class Reducer(Handler):
    lane: ReduceLane
    state: EntryType

    async def handle(self, attempt: "Attempt") -> Outcome:
        payload, take = attempt.payload(), attempt.take
        try:
            name = self.lane.state_name(take.keyring, take.header, payload)
        except InvalidInput as error:
            raise Fail(str(error)) from None
        base, state = await self._latest(attempt, name)
        returned = await attempt.call(self.state.decode(state) if state else None, self.input.decode(payload))
        kept = returned.entry if isinstance(returned, Tagged) else returned
        if kept is not None and type(kept) is not self.state.cls:
            raise Fail(
                f"{self.lane.name} must return a {self.state.name} or None, not a {type(kept).__name__}."
            )
        [draft] = attempt.complete(returned).outputs
        draft.header = draft.header._replace(terms={"stays": True, "state": name})
        fold = {"state": name, "base": base, "queue": self.lane.sifted, "ends": kept is None}
        return Completion(take.claim, [draft], {"fold": fold})

    async def _latest(self, attempt: "Attempt", name: str) -> tuple[str, bytes]:
        """The id and the JSON of a key's state. Both are empty if it has none."""
        if before := attempt.before:
            draft, fold = before.outputs[0], (before.terms or {})["fold"]
            if fold["state"] == name:
                return ("", b"") if fold["ends"] else (draft.header.id, draft.payload)
        store = await connect(attempt.face)
        state_id, envelope = await store.link.call("state", {"state": name})
        if not state_id:
            return "", b""
        try:
            opened = await store.open(state_id.decode(), envelope or b"")
            if opened.writer != self.lane.agent or (opened.header.terms or {}).get("state") != name:
                raise EntryRejected("it is not the one that this reducer stored")
        except UnknownContentKey:
            raise
        except EntryRejected as error:
            raise Fail(f"The state of this key was rejected, as {error}.") from error
        return opened.header.id, opened.payload


@dataclass(frozen=True, kw_only=True)
class Reduce(Declaration):
    key: KeyFields = ""
    per_owner: bool = False

    def handler(self, site: Site) -> Handler:
        usage = "as in `def add(self, total: Total | None, sale: Sale) -> Total`"
        site.expect(2, f"A reducer takes self, the state and an element, {usage}.")
        hint = site.hints.get(site.parameters[0].name)
        states = entry_classes(hint)
        if len(states) != 1 or not (hint is states[0] or states[0] in typing.get_args(hint)):
            raise InvalidInput(
                f"Give {site.parameters[0].name!r} the state's entry class as its type hint, {usage}."
            )
        if set(entry_classes(site.hints.get("return"))) - set(states):
            raise InvalidInput(f"A reducer returns its state, {usage}.")
        takes, state = site.entry_at(1), entry_type(states[0])
        key = Key(self.key, takes)
        detail = f"{key.name} {self.per_owner}"
        lane = site.lane(
            self, takes, ReduceLane, kind="reduce", detail=detail, key=key, per_owner=self.per_owner
        )
        return site.build(Reducer, self, takes, lane, state=state, outputs=(state,))


def reduce(
    key: KeyFields = "", *, per_owner: bool = False, **options: Unpack[HandlerOptions]
) -> Callable[[Method], Method]:
    """Makes `(state or None, element) -> state` take the elements of each value of the field `key`, in order.

    The latest state is an entry in `result_space`. Returning None forgets it.
    """
    decorator: Callable[[Method], Method] = declare_with(
        "reduce", Reduce, "key", key, {"per_owner": per_owner, **options}
    )
    return decorator
