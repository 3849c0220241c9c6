"""What the subcommands of `manage.py fleet` share. Each is a function that yields the lines to print."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Options = dict[str, Any]
Lines = Iterator[str]


def subcommand(actions: Any, name: str, run: Callable[[Options], Lines], summary: str) -> ArgumentParser:
    parser: ArgumentParser = actions.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser


def printable(text: object) -> str:
    """One line that cannot steer a terminal. Cards, reasons and names in Redis come from others."""
    return "".join(each if each.isprintable() else " " for each in str(text))


def printable_lines(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))


def table(rows: list[dict[str, Any]], columns: list[str]) -> Lines:
    if rows:
        lines = [
            [name.upper() for name in columns],
            *([printable(row[name]) for name in columns] for row in rows),
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            yield "  ".join(map(str.ljust, line, widths)).rstrip()
        yield ""


def notes(*found: Iterable[str]) -> Lines:
    return (f"Note: {note}" for each in found for note in each if note)
