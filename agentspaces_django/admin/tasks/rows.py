"""What any page may say of an entry."""

from collections.abc import Sequence
from typing import Any

from ...agents.directory import View
from ...coordination.feeds import STRAY
from ...group import connect, prepare
from ...space.faces import BLOCKING, block
from ...space.listing import Described
from ...space.store import Store
from ...space.takes import Failure, explain
from ..console.figures import age
from . import display


def store() -> Store:
    return block(connect(BLOCKING))


def directory() -> View:
    return block(block(prepare(BLOCKING)).directory.view(store()))


def failure(entry: Described, cause: str, sealed: bytes, *, private: bool) -> Failure:
    """Unless `private`, only what the task's owner would be told."""
    found = block(explain(store(), entry.id, cause, sealed))
    return found if private and entry.trusted else Failure(found.public, found.public)


def is_stray(entry: Described) -> bool:
    """Whether it stands for an entry that a reaction could not use."""
    return bool(entry.lane and entry.opened and STRAY in entry.opened.header.tags)


def _since(entry: Described) -> int:
    return entry.began if entry.state == "running" else entry.ended or entry.position


def rows(entries: Sequence[Described]) -> list[dict[str, Any]]:
    owners = display.owner_names(each.opened and each.opened.header.owner for each in entries)
    now = display.now()
    return [
        {
            "id": each.id,
            "state": each.state,
            "phase": each.phase or each.state,
            "space": each.space,
            "type": "Stray entry" if is_stray(each) else display.type_name(each.type),
            "lane": each.lane,
            "agent": each.agent,
            "to": each.opened and each.opened.header.to,
            "attempt": each.attempt,
            "is_child": each.tree != each.id,
            "owner": owners.get(each.opened and each.opened.header.owner),
            "since": display.moment(_since(each)),
            "age": age((now - _since(each)) / display.SECOND),
            "rejection": each.rejection,
            "doubt": each.doubt,
        }
        for each in entries
    ]
