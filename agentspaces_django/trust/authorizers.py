"""Extension point: who may do what, in spaces whose admission is `authorizer`."""

from typing import Protocol


class Authorizer(Protocol):
    """Named by AUTHORIZER. It may block and use the ORM.

    Each process asks a question once, and then about once a second to keep the answer fresh. If it raises,
    the last answer stands; with none yet, the work waits. It may also have a method `refresh()`, which is
    called as often.
    """

    def permits(self, peer: str, agent: str | None, operation: str, scope: str) -> bool:
        """`agent` is None for the peer's code outside handlers."""
