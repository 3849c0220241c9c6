"""An epoch, with its figures."""

from contextlib import suppress

from ...coordination import epochs
from ...coordination.epochs import Epoch, Estimate
from ...coordination.gatherings import Gathering
from ...exceptions import EntryRejected
from ...space.entries import entry_type
from ...space.faces import block
from ...space.listing import Described
from ..console.figures import age
from ..tasks import display, rows
from . import gathered
from .gathered import Row

FIGURES = ("mean", "median", "min", "max", "sum")


def _stored(epoch: Gathering, name: str) -> Estimate | None:
    """The clerk's estimate, if it has written one since the last contribution."""
    store, described = rows.store(), entry_type(Estimate)
    last = gathered.parts(epoch.id, epoch.count - 1, 1)
    ids = [store.keyring.digest(b"estimate", each.id.encode()) for each in last]
    with suppress(EntryRejected, gathered.TooLarge):
        for opened in filter(None, block(store.load(ids, whole=False))):
            block(store.check_writer(opened))
            estimate: Estimate = described.decode(gathered.whole(opened).payload)
            return estimate if estimate.id == name else None
    return None


def describe(entry: Described, most: int, *, private: bool) -> Row:
    epoch = gathered.read(entry, most if private else 0)
    left, expected = epochs.settles_in(epoch), int(epoch.terms["needs"]["value"])
    found: Row = {
        "count": epoch.count,
        "expected": max(expected, 0),
        "settled": left <= 0,
        "settles": age(left + 0.999),
    }
    if not private:
        return found
    name = entry_type(Epoch).decode(gathered.whole(entry.opened).payload).id
    partial = len(epoch.parts) < epoch.count
    stored = _stored(epoch, name) if partial else None
    estimate = stored or block(epochs.summed(rows.store(), epoch, settled=left <= 0)).estimate
    looked_at = epoch.count if stored else len(epoch.parts)
    return found | {
        "name": display.clip(name, 120),
        "figures": [(each, f"{getattr(estimate, each):.10g}") for each in FIGURES] if estimate else [],
        "first": looked_at if looked_at < epoch.count else 0,
        "rejected": looked_at - (estimate.count if estimate else 0),
    }
