"""A join: what it has, what it lacks, and its parts."""

from ...coordination.gatherings import Attached
from ...coordination.joins import describe_lack
from ...exceptions import EntryRejected, Undecided
from ...space import listing
from ...space.faces import block
from ...space.listing import Described
from ...space.payloads import parse
from ..console.figures import age
from ..tasks import display, rows
from . import gathered
from .gathered import Row

MOST_PARTS = 100
PART_CHARS = 2000


def _part(part: Attached, *, private: bool) -> Row:
    store = rows.store()
    found = {"id": part.id if listing.ID.fullmatch(part.id) else "", "kind": display.clip(part.kind, 100)}
    try:
        opened = block(store.open(part.id, part.envelope, whole=False))
        block(store.check_writer(opened))
    except EntryRejected as error:
        return found | {"problem": f"Rejected, as {error}"}
    except Undecided as error:
        return found | {"problem": f"Not checked yet: {error}"}
    return found | {
        "type": display.clip(opened.header.type, 200),
        "signer": display.clip(opened.writer, 200),
        "large": bool(opened.blob),
        "content": display.pretty(opened.payload, PART_CHARS) if private else "",
    }


def describe(entry: Described, most: int, *, private: bool) -> Row:
    found = gathered.read(entry, min(most, MOST_PARTS))
    have = sorted(dict(found.terms["have"]).items())
    return {
        "name": display.clip(parse(gathered.whole(entry.opened).payload)["key"], 120) if private else "",
        "have": [(display.clip(kind, 100), int(count)) for kind, count in have],
        "lacks": display.clip(describe_lack(found.lacking), 500),
        "times_out": age(gathered.seconds_left(found)) if found.is_open and found.lacking else "",
        "count": found.count,
        "parts": [_part(each, private=private) for each in found.parts],
    }
