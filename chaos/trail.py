"""One append-only file that every process of a run writes to. The order of its lines is the order of events.

| Kind | Written by | Meaning |
|---|---|---|
| began, raised | a handler | One run of it began, or ended in an exception |
| call | the provider, a tool or a step | It started work on `step`, and will answer `value` |
| handed | whoever the library gave `value` to | So the library must have journaled it |
"""

import json
import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Mark(NamedTuple):
    kind: str
    job: str
    run: str  # Tells apart the runs of a handler.
    step: str = ""
    value: str = ""
    key: str = ""  # An idempotency key, the digest of a request to the model, or a task's id.
    attempt: int = 0
    pid: int = 0
    at: float = 0.0


def _path() -> Path:
    return Path(os.environ["CHAOS_DIRECTORY"]) / "trail.jsonl"


@cache
def _file() -> int:
    return os.open(_path(), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def write(mark: Mark) -> None:
    # The newline comes first, so that a line which SIGKILL cut short cannot spoil the next.
    os.write(_file(), b"\n" + json.dumps(mark._replace(pid=os.getpid(), at=time.time())).encode())


def read() -> list[Mark]:
    marks = []
    with _path().open() as lines:
        for line in lines:
            with suppress(json.JSONDecodeError):
                marks.append(Mark(*json.loads(line)))
    return marks
