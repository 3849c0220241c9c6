from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from ...exceptions import FleetError
from .. import health, keys, mcp, peers, rules, usage, work
from ..output import printable_lines


class Command(BaseCommand):
    help = "Shows and manages the agent fleet."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        for module in (work, health, keys, rules, peers, usage, mcp):
            module.add_to(actions)

    def execute(self, *args: Any, **options: Any) -> Any:
        # The check that fails on a weak key names keygen as the cure.
        if options["action"] == "keygen":
            options["skip_checks"] = True
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            for line in options["run"](options):
                self.stdout.write(printable_lines(line))
        except FleetError as error:
            raise CommandError(printable_lines(error)) from error
        except DatabaseError as error:
            raise CommandError(f"The database failed ({error}). Has `manage.py migrate` run?") from error
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from error
