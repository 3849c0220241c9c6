"""What a keyring is asked, and what it answers. Checking an agent needs these, but no cryptography."""

from typing import NamedTuple

from ..exceptions import EntryRejected

WRITE, TAKE, VOTE = "space-write", "space-take", "vote"


class UnknownSigner(EntryRejected):
    """The signing key is not among those last read from the database."""


class UnknownContentKey(EntryRejected):
    """This process lacks the key that something is encrypted under."""


class Verdict(NamedTuple):
    allowed: bool
    reason: str
