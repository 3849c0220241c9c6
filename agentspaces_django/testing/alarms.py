"""How a test waits for a task when no worker runs."""

import secrets
import threading
import time
from collections.abc import Callable

from ..group import prepare
from ..space.faces import BLOCKING, Alarm, Face, block
from ..space.hub import on_hub

PATIENCE = 10.0
IDLE_INTERVAL = 0.05


def _catch_up() -> None:
    """Returns once every wake-up that Redis has sent so far has arrived, as they come in order."""
    group, heard, bell = block(prepare(BLOCKING)), threading.Event(), f"test:{secrets.token_hex(8)}"

    def hear(note: object) -> None:
        heard.set()

    group.listener.on(bell, hear)
    try:
        block(
            group.blocking.link.call("tell", {"processes": [group.listener.process], "bell": bell, "note": 1})
        )
        heard.wait(PATIENCE)
    finally:
        group.listener.off(bell, hear)


class WorkingAlarm:
    """With no worker to wait for, whoever waits for a task runs handlers, and no more than that takes."""

    def __init__(self, run_next: Callable[[], bool], face: Face, alarm: Alarm) -> None:
        self._run_next, self._face, self._alarm = run_next, face, alarm
        self._is_set = False

    def set(self, note: object = None) -> None:
        self._alarm.set()
        self._is_set = True

    async def wait(self, timeout: float) -> bool:
        if on_hub():
            return await self._alarm.wait(timeout)
        deadline = time.monotonic() + timeout
        while True:
            self._is_set = False
            if await self._alarm.wait(0):
                return True
            if time.monotonic() >= deadline:
                return False
            worked = await self._face.sync(self._work)
            if not worked and await self._alarm.wait(min(IDLE_INTERVAL, deadline - time.monotonic())):
                return True

    def _work(self) -> bool:
        _catch_up()
        if self._is_set:
            return True
        if ran := self._run_next():
            _catch_up()  # However long it ran, its result counts as in time.
        return ran
