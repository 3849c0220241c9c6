"""What the fleet is doing, as plain data."""

from collections import Counter
from typing import Any

from .conf import settings
from .group import connect, prepare
from .runtime import outbox
from .space.batcher import batches
from .space.faces import BLOCKING, block
from .space.presence import roster
from .space.takes import failure_of


def processes(node_id: str | None = None) -> list[dict[str, Any]]:
    """The live worker processes: all, or those of one Celery worker."""
    store = block(connect(BLOCKING))
    directory = block(prepare(BLOCKING)).directory
    block(directory.view(store, fresh=True))
    return [
        {
            "id": each.id,
            "node": each.profile["node"],
            "host": each.profile["host"],
            "pid": each.profile["pid"],
            "agents": [card.agent for card in directory.deck(each.profile["deck"])],
            "takes": each.held,
            "draining": bool(each.profile.get("draining")),
        }
        for each in block(roster(store)).processes
        if "deck" in each.profile and node_id in (None, each.profile["node_id"])
    ]


def dead_letters() -> list[dict[str, Any]]:
    """Oldest first. A reason is one line of printable text."""
    store = block(connect(BLOCKING))
    ids = block(store.dead_letters())
    return [
        {
            "task": task_id,
            "type": record.topic.partition(":")[2],
            "agent": record.agent,
            "attempt": record.attempt,
            "reason": "".join(
                each if each.isprintable() else " "
                for each in block(failure_of(store, task_id, record)).reason
            ),
        }
        for task_id, record in zip(ids, block(store.poll(ids)), strict=True)
        if record and record.state == "failed"
    ]


def snapshot() -> dict[str, Any]:
    running = processes()
    store = block(connect(BLOCKING))
    view = block(block(prepare(BLOCKING)).directory.view(store))
    replicas = Counter(agent for each in running for agent in each["agents"])
    lanes = [lane for _, card in sorted(view.remembered.by_agent.items()) for lane in card.lanes]
    dead_letters, backlogs = 0, []
    for batch in list(batches(lanes)) or [[]]:
        dead_letters, counts = block(store.link.call("count", {"lanes": [lane.queues for lane in batch]}))
        backlogs += counts

    def state(agent: str) -> str:
        return (
            "live" if agent in view.live.by_agent else "down" if agent in view.known.by_agent else "retired"
        )

    return {
        "group": settings().group,
        "redis": str(store.link.address),
        "processes": running,
        "handlers": [
            {
                "agent": lane.agent,
                "method": lane.method,
                "space": lane.space,
                "type": lane.type,
                "state": state(lane.agent),
                "processes": replicas[lane.agent],
                "waiting": backlog,
            }
            for lane, backlog in zip(lanes, backlogs, strict=True)
        ],
        "dead_letters": dead_letters,
        "outbox": outbox.count(),
    }
