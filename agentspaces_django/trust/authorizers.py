"""Extension point: who may do what, in spaces whose admission is `authorizer`."""

from typing import Protocol


class Authorizer(Protocol):
    """Named by AUTHORIZER. It may block and use the ORM, and is called from several threads.

    Each process keeps an answer for about a second. Raising `Undecided` withdraws the answer, and the work
    waits. After any other exception the last answer stands; with none yet, the work waits.

    It may also have a method `refresh()`, which is called about once a second, on a thread of its own.
    """

    def permits(self, peer: str, agent: str | None, operation: str, scope: str) -> bool:
        """`agent` is None for the peer's code outside handlers."""
