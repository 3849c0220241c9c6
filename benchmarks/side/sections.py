"""The side-by-side measures, with their targets."""

import asyncio
import math
import secrets
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import uvloop

from .. import footprint, work
from ..fleet import web
from ..report import Section, at_least, at_most, progress
from . import setups
from .scores import Row, Scores
from .setups import ASYNC, DEF, OURS, PER_TOKEN, Setup
from .stage import Session, Stage

# A system that has not restarted a task by now is left waiting while the next is measured.
_QUICK = 5.0
# The most connections that are taken as bounded, whatever the number of sockets.
_FEW_CONNECTIONS = 40


def _chosen(candidates: list[Setup], options: Namespace) -> list[Setup]:
    named = [each for each in candidates if any(name in each.column.lower() for name in options.systems)]
    return [each for each in named if each.best_at or options.every_setup]


def _sessions(stage: Stage, candidates: list[Setup], options: Namespace) -> Iterator[Session]:
    """Systems take turns, so that a slow minute does not fall on one of them."""
    for run in range(options.runs):
        for setup in _chosen(candidates, options):
            progress(f"Run {run + 1} of {options.runs}: {setup}")
            with stage.session(setup) as session:
                yield session


def _text(options: Namespace) -> str:
    return secrets.token_hex(options.bytes // 2)


def queue(stage: Stage, options: Namespace) -> Section:
    scores = Scores(
        Row("drain", "Drain, tasks/s", max),
        Row("p50", "Round trip p50, ms", min),
        Row("p99", "Round trip p99, ms", min),
        Row("submit", "Submit one at a time, /s", max),
        Row("submit_many", "Submit many, /s", max),
    )
    for session in _sessions(stage, setups.QUEUE, options):
        setup, text, figures = session.setup, _text(options), {}
        if drains := options.every_setup or "drain" in setup.best_at:
            figures |= session.ask("fill", setup.kind, options.tasks, text)
        with session.worker():
            if drains:
                figures |= session.ask("drain", setup.kind, text)
            if options.every_setup or "calls" in setup.best_at:
                figures |= session.ask("calls", setup.kind, options.calls, options.seconds, text)
        scores.add(setup, figures)
    many = scores.of(ASYNC, "submit_many") / scores.best_peer("submit")
    targets = [
        at_least("Drain, `async def`, to the best peer", scores.ratio(ASYNC, "drain"), 3, "x"),
        at_least("Drain, `def`, to the best peer", scores.ratio(DEF, "drain"), 2, "x"),
        at_most("Round trip p50, `async def`, to the best peer", scores.ratio(ASYNC, "p50"), 0.5, "x"),
        at_most("Round trip p99, `async def`, to the best peer", scores.ratio(ASYNC, "p99"), 1, "x"),
        at_least("Submit one at a time, to the best peer", scores.ratio(ASYNC, "submit"), 1, "x"),
        at_least("`submit_many`, to the best peer one at a time", many, 4, "x"),
    ]
    return scores.section(
        f"A backlog of {options.tasks:,} tasks, and round trips", targets, options.every_setup
    )


def _wait(session: Session, count: int, text: str) -> dict[str, float]:
    with session.worker() as worker:
        session.ask("batch", session.setup.kind, 1, text)
        with footprint.sampled(lambda: footprint.memory(worker)) as samples:
            figures = session.ask("batch", session.setup.kind, count, text)
        # By now its threads and connections are made, and no sampling takes the CPU.
        figures["wall"] = session.ask("batch", session.setup.kind, count, text)["wall"]
    return figures | {
        "memory": max(samples),
        "each": (max(samples) - samples[0]) * 1024 / figures["together"],
    }


def waits(stage: Stage, options: Namespace) -> Section:
    few, many = options.waits, options.waits * 10
    scores = Scores(
        Row("wall", f"{few:,} tasks: wall, s", min),
        Row("memory", f"{few:,} tasks: worker's memory, MiB", min),
        Row("many wall", f"{many:,} tasks: wall, s", min),
        Row("many memory", f"{many:,} tasks: worker's memory, MiB", min),
        Row("many together", f"{many:,} tasks: most waiting at once", max),
        Row("many each", f"{many:,} tasks: KiB for each of those", min),
    )
    for session in _sessions(stage, setups.WAITS, options):
        scores.add(session.setup, _wait(session, few, _text(options)))
    for session in _sessions(stage, [each for each in setups.WAITS if each.column == ASYNC], options):
        figures = _wait(session, many, _text(options))
        scores.add(session.setup, {f"many {key}": value for key, value in figures.items()})
    targets = [
        at_most(f"{few:,} tasks", scores.of(ASYNC, "wall"), 1.2, " s"),
        at_most(f"{many:,} tasks", scores.of(ASYNC, "many wall"), 3, " s"),
        at_most("Memory for each", scores.of(ASYNC, "many each"), 20, " KiB"),
    ]
    return scores.section("Tasks that each wait 1 s", targets, options.every_setup)


class _Crash:
    """Kills a worker in mid-task and starts it again, as a supervisor would. Another is standing by."""

    def __init__(self, stack: ExitStack, stage: Stage, setup: Setup) -> None:
        self.setup, self._starts = setup, stage.directory / secrets.token_hex(4)
        self._starts.touch()
        self._session = session = stack.enter_context(stage.session(setup))
        session.ask("send", setup.kind, 1, str(self._starts))
        first = stack.enter_context(session.worker())
        if not self._started(1, time.time() + 60):
            raise RuntimeError(f"{setup} did not start its task:\n{first.output()[-3000:]}")
        standby = stack.enter_context(session.worker("standby"))
        footprint.settle(standby)
        self._killed = time.time()
        first.kill()
        first.start()

    def _started(self, times: int, deadline: float) -> float | None:
        while len(starts := self._starts.read_text().split()) < times:
            if time.time() > deadline:
                return None
            time.sleep(0.02)
        return float(starts[times - 1])

    def delay(self, patience: float) -> float:
        """From the kill to the task's second start. It is infinite if that is over `patience`."""
        again = self._started(2, self._killed + patience)
        if again is None or again > self._killed + patience:
            return math.inf
        self._session.ask("collect", self.setup.kind, str(self._starts))
        return again - self._killed


def restart(stage: Stage, options: Namespace) -> Section:
    scores, slow = Scores(Row("restart", "From `kill -9` to the task's next start, s", min)), []
    with ExitStack() as waiting:
        for setup in _chosen(setups.RESTART, options):
            for run in range(options.runs):
                progress(f"Run {run + 1} of {options.runs}: {setup}")
                with ExitStack() as stack:
                    crash = _Crash(stack, stage, setup)
                    if math.isinf(delay := crash.delay(min(_QUICK, options.patience))):
                        slow.append(crash)
                        waiting.enter_context(stack.pop_all())
                        break
                    scores.add(setup, {"restart": delay})
        for crash in slow:
            scores.add(crash.setup, {"restart": crash.delay(options.patience)})
    targets = [at_most(column, scores.of(column, "restart"), 3, " s") for column in OURS]
    return scores.section("Restart after `kill -9`", targets, False, never=f"over {options.patience:g}")


def agent(stage: Stage, options: Namespace) -> Section:
    scores = Scores(Row("loops", "Agent loops/s", max))
    for session in _sessions(stage, setups.AGENT, options):
        setup, text = session.setup, _text(options)
        with ExitStack() as stack:
            if setup.worker:
                stack.enter_context(session.worker())
            session.ask("batch", setup.kind, min(options.loops, work.AGENTS_AT_ONCE), text)
            wall = session.ask("batch", setup.kind, options.loops, text)["wall"]
        scores.add(setup, {"loops": options.loops / wall})
    targets = [at_least("`async def`, to the best peer", scores.ratio(ASYNC, "loops"), 2, "x")]
    return scores.section("An agent loop of 5 model calls and 4 tools", targets, options.every_setup)


def _check(watched: web.Watched, count: int) -> None:
    if watched.text != "".join(work.tokens(count)) or watched.result[0] != count:
        raise AssertionError(f"Of {count} tokens, {len(watched.text.split())} came: {watched.text:.200}")


async def _stream(session: Session, browser: web.Browser, count: int) -> dict[str, float]:
    gate = session.directory / secrets.token_hex(4)
    [task] = session.ask("watched", session.setup.kind, 1, count, str(gate), web.OWNER)
    socket = await browser.open(task)
    gate.touch()
    _check(watched := await browser.read(socket), count)
    return {"tokens": count / (watched.last_token_at - watched.result[2]), "frames": watched.frames}


async def _watch(
    stage: Stage, session: Session, headers: dict[str, str], options: Namespace
) -> dict[str, float]:
    setup, few = session.setup, 3
    app = "tests.project.asgi" if setup.column in OURS else f"benchmarks.systems.{setup.system}"
    # The crowd's tasks wait in the queue until every socket is open. One face of each system is enough.
    crowd = options.sockets if setup.kind == "astream" else 1
    tasks = session.ask("watched", setup.kind, crowd, few, str(stage.directory), web.OWNER)
    with web.server(stage.directory, session.python, app, session.env) as server, ExitStack() as stack:
        async with web.Browser(server.url, headers) as browser:
            sockets = []
            with footprint.sampled(lambda: footprint.connections(server, stage.redis.port)) as connections:
                for start in range(0, crowd, 50):
                    sockets += await asyncio.gather(*map(browser.open, tasks[start : start + 50]))
                memory = footprint.memory(server)
                stack.enter_context(session.worker())
                for watched in await asyncio.gather(*map(browser.read, sockets)):
                    _check(watched, few)
            figures = {"connections": max(connections), "memory": memory} if crowd > 1 else {}
            await _stream(session, browser, 100)
            return figures | await _stream(session, browser, options.tokens)


def tokens(stage: Stage, options: Namespace) -> Section:
    scores = Scores(
        Row("tokens", "Tokens/s to a WebSocket, none lost", max),
        Row("frames", f"Frames that {options.tokens:,} tokens came in", min),
        Row("connections", f"{options.sockets:,} sockets: web's Redis connections", min),
        Row("memory", f"{options.sockets:,} sockets: web's memory, MiB", min),
    )
    headers = web.credentials()
    for session in _sessions(stage, setups.TOKENS, options):
        scores.add(session.setup, uvloop.run(_watch(stage, session, headers, options)))
    usual = scores.of(ASYNC, "tokens") / scores.of(PER_TOKEN, "tokens")
    targets = [
        at_least("`async def`, to `async_to_sync` for each token", usual, 20, "x"),
        at_least(
            "`async def`, to the best way of calling `group_send`", scores.ratio(ASYNC, "tokens"), 20, "x"
        ),
        at_most("Redis connections", scores.of(ASYNC, "connections"), _FEW_CONNECTIONS),
    ]
    return scores.section("Tokens to a WebSocket", targets, False)


SECTIONS: dict[str, Callable[[Stage, Namespace], Section]] = {
    each.__name__: each for each in (queue, waits, restart, agent, tokens)
}
