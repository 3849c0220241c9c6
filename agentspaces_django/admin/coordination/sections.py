"""What the page of a vote, a join, an epoch or an auctioned task adds to that of any task."""

from functools import partial

from ...coordination.epochs import Epoch
from ...coordination.joins import OpenJoin
from ...coordination.proposals import Proposal
from ...space import names
from ...space.listing import Described
from ..console import live
from ..tasks import detail
from . import auctions, epochs, gathered, joins, votes
from .gathered import PAGE_PARTS, Row

# By type, and whether it is a delivery: a judge's copy of a proposal is no vote.
_GATHERINGS = {
    (Proposal.__entry_type__, False): ("vote", votes.describe),
    (OpenJoin.__entry_type__, True): ("join", joins.describe),
    (Epoch.__entry_type__, False): ("epoch", epochs.describe),
}


def _html(name: str, row: Row, private: bool) -> str:
    return live.html(
        "admin/agentspaces_django/coordination/section.html", {"name": name, "row": row, "private": private}
    )


def section(entry: Described, private: bool) -> str:
    if gathering := _GATHERINGS.get((entry.type, bool(entry.lane))):
        name, describe = gathering
        return _html(
            name, gathered.row(entry, partial(describe, entry, PAGE_PARTS, private=private)), private
        )
    found = auctions.read([names.topic(entry.space, entry.type)], [entry.id])
    if entry.id not in found.bids:
        return ""
    return _html("auction", auctions.describe(entry, found, auctions.bidders(), private=private), private)


detail.sections.append(section)
