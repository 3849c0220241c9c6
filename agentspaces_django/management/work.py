"""Subcommands that show and mend what is in Redis."""

import json
from typing import Any

from django.core.management.base import CommandError

from .. import status
from ..conf import settings
from ..group import connect
from ..space.address import Address
from ..space.faces import BLOCKING, block
from ..space.link import BlockingLink
from ..tasks.task import Status, Task
from .output import Lines, Options, subcommand, table


def add_to(actions: Any) -> None:
    parser = subcommand(actions, "status", _status, "List processes, handlers and backlogs.")
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    subcommand(actions, "dead", _dead, "List the dead letters, and why they failed.")
    parser = subcommand(actions, "retry", _retry, "Run dead letters again.")
    parser.add_argument("tasks", nargs="*", metavar="task", help="A task's id.")
    parser.add_argument("--all", action="store_true", help="Every dead letter.")
    parser.add_argument("--fresh", action="store_true", help="Delete their journals first.")
    parser = subcommand(actions, "purge", _purge, "Delete everything that the group has in Redis.")
    parser.add_argument("--no-input", action="store_true", help="Do not ask first.")


def _with_backlog(handler: dict[str, Any]) -> dict[str, Any]:
    unchecked = f" +{handler['unchecked']} unchecked" if handler["unchecked"] else ""
    return handler | {"waiting": f"{'~' * handler['estimated']}{handler['waiting']}{unchecked}"}


def _status(options: Options) -> Lines:
    found = status.snapshot()
    if options["json"]:
        yield json.dumps(found, indent=2)
        return
    yield f"Group {found['group']} on {found['redis']}\n\n"
    if not found["processes"]:
        yield "No worker is running. Start one: celery -A workers worker\n\n"
    yield from table(found["processes"], ["node", "host", "pid", "takes", "draining"])
    columns = ["agent", "method", "kind", "space", "type", "state", "processes", "waiting", "reason"]
    yield from table(list(map(_with_backlog, found["handlers"] + found["built_in"])), columns)
    yield f"Dead letters: {found['dead_letters']}\nIn the outbox: {found['outbox']}"


def _dead(options: Options) -> Lines:
    found = status.dead_letters()
    if not found:
        yield "There are no dead letters."
    rows = [each | {"type": " for ".join(filter(None, (each["type"], each["handler"])))} for each in found]
    yield from table(rows, ["task", "type", "agent", "attempt", "reason"])


def _retry(options: Options) -> Lines:
    if options["all"] == bool(options["tasks"]):
        raise CommandError("Name the tasks to retry, or give --all. `fleet dead` lists them.")
    store = block(connect(BLOCKING))
    tasks = [Task(each) for each in dict.fromkeys(each.strip().lower() for each in options["tasks"])]
    for task in tasks:
        if (state := task.status()) is not Status.FAILED:
            raise CommandError(f"Task {task.id} is {state}, and not a dead letter. Nothing was retried.")
    ids = [task.id for task in tasks] or block(store.dead_letters())
    retried = block(store.retry(ids, fresh=options["fresh"]))
    yield f"Retried {sum(retried)} task{'s' * (sum(retried) != 1)}."
    if left := [each for each, done in zip(ids, retried, strict=True) if not done]:
        raise CommandError(
            f"Past the lease that they were submitted with, or retried by someone else: {' '.join(left)}"
        )


def _ask(question: str) -> str:
    try:
        return input(question).strip()
    except EOFError:
        raise CommandError("Nothing was deleted. To purge without being asked, add --no-input.") from None


def _purge(options: Options) -> Lines:
    group = settings().group
    link = BlockingLink(Address(settings().redis_url, group))
    question = f"This deletes every task and result of group {group!r} on {link.address}. Type its name: "
    if not options["no_input"] and _ask(question) != group:
        raise CommandError("Nothing was deleted.")
    cursor, total = b"0", 0
    while True:
        cursor, deleted = block(link.call("purge", {"cursor": cursor}))
        total += deleted
        if cursor == b"0":
            break
    link.close()
    yield f"Deleted {total} keys."
