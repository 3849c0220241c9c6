"""The tasks that every system runs. Peers import this, so it needs only the standard library."""

import asyncio
import os
import time

WAIT = 1.0
TOOL_CALLS = 4
AGENTS_AT_ONCE = 32


def echo(number: int, text: str) -> list[object]:
    """Gives back its input, so that results can be checked, and the time, so that they can be timed."""
    return [number, text, time.time()]


def wait(number: int, text: str) -> list[object]:
    time.sleep(WAIT)
    return echo(number, text)


async def await_(number: int, text: str) -> list[object]:
    await asyncio.sleep(WAIT)
    return echo(number, text)


def note_start(path: str) -> float:
    """Notes in a file that a task has started. Gives how long it is to hang: only its first run does."""
    with open(path, "a+") as starts:
        first = starts.tell() == 0
        print(time.time(), file=starts)
    return 3600 if first else 0


def stall(number: int, path: str) -> list[object]:
    time.sleep(note_start(path))
    return echo(number, path)


async def astall(number: int, path: str) -> list[object]:
    await asyncio.sleep(note_start(path))
    return echo(number, path)


def tokens(count: int) -> list[str]:
    return [f" w{number}" for number in range(count)]


def pass_gate(path: str) -> float:
    """Waits until the watcher has connected and made the file, and gives the time."""
    while not os.path.exists(path):
        time.sleep(0.002)
    return time.time()


def lookup(key: str) -> str:
    """The value of a key."""
    return key[::-1]


def question(number: int, text: str) -> str:
    return f"{number} {text}"


def answer(number: int, text: str) -> str:
    """What `upstream` answers, if it has been sent the result of each tool call that it asked for."""
    return " ".join(lookup(f"{turn} {question(number, text)}") for turn in range(TOOL_CALLS))
