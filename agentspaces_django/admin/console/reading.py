"""One reading of the fleet, which every panel and every open tab of a web process shares."""

import math
import threading
import time
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ... import status
from ...conf import settings
from ...exceptions import FleetError
from ...group import Group, prepare
from ...models import Pause, PeerKey
from ...runtime import outbox
from ...space.faces import BLOCKING, block
from .history import Activity, History

SHARED_FOR = 0.9
MOST_PEERS = 20


@dataclass(frozen=True)
class Reading:
    survey: status.Survey
    activity: dict[tuple[str, str], Activity]  # By topic and agent.
    pauses: set[tuple[str, str]]  # Each is an agent and a space.
    drained: set[str]  # Node ids.
    pending_peers: list[str]
    outbox: int
    drawn: dict[object, str] = field(default_factory=dict)  # HTML that was made from it.


class _Reader:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._history = History()
        self._latest: Reading | str = ""
        self._read_at = -math.inf

    def read(self, group: Group, since: float) -> Reading | str:
        with self._lock:
            if self._read_at < since:
                try:
                    self._latest = self._take(group)
                except FleetError as error:  # Shared too: each caller would otherwise wait for Redis in turn.
                    self._latest = str(error)
                self._read_at = time.monotonic()
            return self._latest

    def _take(self, group: Group) -> Reading:
        survey = status.survey()
        pending = PeerKey.objects.filter(state=PeerKey.State.PENDING, peer__revoked=False)
        pauses = list(Pause.objects.filter(group=settings().group))
        return Reading(
            survey,
            self._history.read(group.blocking, survey.time),
            {(each.agent, each.space) for each in pauses if not each.worker},
            {each.worker for each in pauses if each.worker},
            list(pending.order_by("peer__name").values_list("peer__name", flat=True).distinct()[:MOST_PEERS]),
            outbox.count(),
        )


_readers: WeakKeyDictionary[Group, _Reader] = WeakKeyDictionary()


def read(*, fresh: bool = False) -> Reading | str:
    """The fleet as it was a moment ago, or why it cannot be read."""
    since = time.monotonic() - (0 if fresh else SHARED_FOR)
    try:
        group = block(prepare(BLOCKING))
    except FleetError as error:
        return str(error)
    return _readers.setdefault(group, _Reader()).read(group, since)
