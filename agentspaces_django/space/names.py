"""Names of spaces, types and agents, and the topics and queues named after them."""

import re

from ..exceptions import InvalidInput

_NAME = re.compile(r"\w[\w.\-]{0,199}")


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidInput(
            f"{name!r} is not a valid {what} name. Use up to 200 letters, digits, '_', '-' and '.'."
        )
    return name


def topic(space: str, type_name: str, reaction: str | None = None) -> str:
    """The entries of one type in one space. It also names the queue of those that any agent may take.

    Each reaction has a topic of its own, for its deliveries.
    """
    return f"{space}:{type_name}>{reaction}" if reaction else f"{space}:{type_name}"


def feed(topic: str, event: str) -> str:
    return f"{topic}#{event}"


def fallback_queue(queue: str) -> str:
    """Where a bidder finds the entries that no standing bidder has won."""
    return f"{queue}~"


def addressed_queue(topic: str, to: str) -> str:
    return f"{topic}@{to}"


def sifted_queue(topic: str, fingerprint: str) -> str:
    return f"{topic}?{fingerprint}"
