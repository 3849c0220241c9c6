"""The keys that Redis still has once every task's retention has passed."""

import re
from collections import Counter
from typing import cast

from redis import Redis

PREFIX = "as:{default}:"

# Each is a pattern, and whether such a key must have an expiry. None of them grows with the tasks done.
_GROUP = {
    "meta": ("meta", False),  # The format and the key's fingerprint.
    "sequence": ("sequence", False),  # The last position handed out.
    "decks": ("decks", False),  # The list of deployments' agent cards.
    "lanes:*": ("lanes:.*", True),  # Which handlers want a type.
    "chore:*": ("chore:.*", True),  # Whose turn the housekeeping is.
    "usage-readers": ("usage-readers", True),  # How far the rollups have read.
    "settled:*": ("settled:.*", True),  # Each process's last few model calls.
    "bell:topic:*": ("bell:topic:.*", True),  # Which processes to wake for a type's next entry.
    "bell:feed:*": ("bell:feed:.*", True),  # The same, for a feed's next item.
    "bell:log:*, bell:won:*": ("bell:(log|won):.*", True),  # And for an auction.
    "feeds": ("feeds", False),  # Which events have reactions.
    "readers:*": ("readers:.*", True),  # How far each reaction has read.
    "cursor:*": ("cursor:.*", True),  # How far each reducer and bidder has sifted.
    "bidders:*": ("bidders:.*", True),  # Which processes stand in auctions.
}
# A large payload is stored ahead of its entry, and lapses in an hour if that never follows.
ORPHANS = "large payloads that a fault kept from their entry"
ORPHANS_OF_A_FAULT = 10  # Each lane of each victim may have been copying one.
_OF_LIVE_WORKERS = ("processes", "profiles")


def survey(redis: Redis, *, workers_run: bool) -> tuple[Counter[str], list[str]]:
    """How many keys of each expected kind there are, and the names of all others."""
    decks = cast(list[bytes], redis.zrange(f"{PREFIX}decks", 0, -1))
    cards = {f"e:{deck.decode()}" for deck in decks}
    expected, others = Counter[str](), []
    for key in set(redis.scan_iter(count=5000)):
        name = key.decode().removeprefix(PREFIX)
        kind, expires = next(
            ((kind, expires) for kind, (pattern, expires) in _GROUP.items() if re.fullmatch(pattern, name)),
            (None, False),
        )
        if name in cards:
            kind, expires = "the agents' cards", True
        elif name.startswith("blob:") and not redis.hexists(key, "pins"):
            kind, expires = ORPHANS, True
        elif name.startswith("_kombu.binding"):
            kind = "Celery's bindings"
        elif workers_run and name in _OF_LIVE_WORKERS:
            kind = name
        if kind and not (expires and redis.pttl(key) == -1):
            expected[kind] += 1
        else:
            others.append(name)
    return expected, sorted(others)
