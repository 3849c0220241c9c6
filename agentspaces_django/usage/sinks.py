"""Where each call's usage goes besides the totals."""

import time
from collections.abc import Sequence
from typing import Protocol

from ..agents.returns import encode_entry
from ..conf import settings
from ..group import connect
from ..space.drafts import Draft
from ..space.envelope import Header
from ..space.faces import BLOCKING, block
from ..space.verdicts import WRITE
from .records import ModelUsage


class UsageSink(Protocol):
    def record(self, calls: Sequence[ModelUsage]) -> None:
        """Runs on a worker's thread. If it raises or its process dies, it is given the same calls again."""


class SpaceEntries:
    """Writes each call to METRICS_SPACE, if that is set."""

    def record(self, calls: Sequence[ModelUsage]) -> None:
        conf = settings()
        if not (space := conf.usage.metrics_space):
            return
        store, expires, drafts = block(connect(BLOCKING)), time.time() + conf.usage.entry_lease, []
        block(store.require(conf.peer, WRITE, space))
        for call in calls:
            entry = encode_entry(call)
            # With the call's own id, an entry that is sent again is not written again.
            header = Header(call.id, space, entry.type, {}, owner=call.owner or None, expires=expires)
            drafts.append(Draft(header, entry.payload))
        if "full" in block(store.write(drafts)):
            raise store.full()
