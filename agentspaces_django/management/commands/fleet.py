import json
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist
from django.core.management.base import BaseCommand, CommandError, CommandParser

from ... import status
from ...conf import settings
from ...durations import seconds
from ...exceptions import FleetError
from ...group import connect
from ...space.faces import BLOCKING, block
from ...space.link import Address, BlockingLink
from ...tasks.task import Status, Task
from ...trust import tokens


def _ask(question: str) -> str:
    try:
        return input(question).strip()
    except EOFError:
        raise CommandError("Nothing was deleted. To purge without being asked, add --no-input.") from None


class Command(BaseCommand):
    help = "Shows and manages the agent fleet."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        show = actions.add_parser("status", help="List processes, handlers and backlogs.")
        show.add_argument("--json", action="store_true", help="Print JSON.")
        token = actions.add_parser("token", help="Print a new bearer token for a user.")
        token.add_argument("user", help="The user's login name.")
        token.add_argument("--name", default="", help="What the token is for.")
        token.add_argument("--expires", help="Its lifetime, such as 30d. By default it never expires.")
        retry = actions.add_parser("retry", help="Run dead letters again.")
        retry.add_argument("tasks", nargs="*", metavar="task", help="A task's id.")
        retry.add_argument("--all", action="store_true", help="Every dead letter.")
        retry.add_argument("--fresh", action="store_true", help="Delete their journals first.")
        actions.add_parser("dead", help="List the dead letters, and why they failed.")
        purge = actions.add_parser("purge", help="Delete everything that the group has in Redis.")
        purge.add_argument("--no-input", action="store_true", help="Do not ask first.")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        try:
            getattr(self, f"_{action}")(options)
        except FleetError as error:
            raise CommandError(error) from error

    def _status(self, options: dict[str, Any]) -> None:
        found = status.snapshot()
        if options["json"]:
            self.stdout.write(json.dumps(found, indent=2))
            return
        self.stdout.write(f"Group {found['group']} on {found['redis']}\n\n")
        if not found["processes"]:
            self.stdout.write("No worker is running. Start one: celery -A workers worker\n\n")
        self._table(found["processes"], ["node", "host", "pid", "takes", "draining"])
        self._table(found["handlers"], ["agent", "method", "space", "type", "state", "processes", "waiting"])
        self.stdout.write(f"Dead letters: {found['dead_letters']}\nIn the outbox: {found['outbox']}")

    def _table(self, rows: list[dict[str, Any]], columns: list[str]) -> None:
        if rows:
            lines = [
                [name.upper() for name in columns],
                *([str(row[name]) for name in columns] for row in rows),
            ]
            widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
            for line in lines:
                self.stdout.write("  ".join(map(str.ljust, line, widths)).rstrip())
            self.stdout.write("")

    def _token(self, options: dict[str, Any]) -> None:
        try:
            user = get_user_model()._default_manager.get_by_natural_key(options["user"])
        except ObjectDoesNotExist:
            raise CommandError(f"There is no user {options['user']!r}.") from None
        if not user.is_active:
            raise CommandError(f"User {options['user']!r} is not active, so a token would not work.")
        if len(options["name"]) > 100:
            raise CommandError("--name is at most 100 characters.")
        lifetime = None if options["expires"] is None else seconds(options["expires"], "--expires")
        self.stdout.write(tokens.issue(user, options["name"], lifetime))

    def _dead(self, options: dict[str, Any]) -> None:
        found = status.dead_letters()
        if not found:
            self.stdout.write("There are no dead letters.")
        self._table(found, ["task", "type", "agent", "attempt", "reason"])

    def _retry(self, options: dict[str, Any]) -> None:
        if options["all"] == bool(options["tasks"]):
            raise CommandError("Name the tasks to retry, or give --all. `fleet dead` lists them.")
        store = block(connect(BLOCKING))
        tasks = [Task(each) for each in dict.fromkeys(each.strip().lower() for each in options["tasks"])]
        for task in tasks:
            if (state := task.status()) is not Status.FAILED:
                raise CommandError(f"Task {task.id} is {state}, and not a dead letter. Nothing was retried.")
        ids = [task.id for task in tasks] or block(store.dead_letters())
        retried = block(store.retry(ids, fresh=options["fresh"]))
        self.stdout.write(f"Retried {sum(retried)} task{'s' * (sum(retried) != 1)}.")
        if left := [each for each, done in zip(ids, retried, strict=True) if not done]:
            raise CommandError(
                f"Past the lease that they were submitted with, or retried by someone else: {' '.join(left)}"
            )

    def _purge(self, options: dict[str, Any]) -> None:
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
        self.stdout.write(f"Deleted {total} keys.")
