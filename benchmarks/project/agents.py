import statistics
import time
from collections.abc import Iterator

from pydantic import BaseModel

from agentspaces_django import Fail, agent, asset, current_take, fleet, take
from benchmarks.project.checks import set_checks
from benchmarks.work import echo


class AsyncJob(BaseModel):
    number: int
    text: str


class BlockingJob(BaseModel):
    number: int
    text: str


@agent
class Echo:
    @take(concurrency=200)
    async def awaiting(self, job: AsyncJob) -> list[object]:
        return echo(job.number, job.text)

    @take
    def blocking(self, job: BlockingJob) -> list[object]:
        return echo(job.number, job.text)


class BlockingCalls(BaseModel):
    kind: str
    calls: int
    text: str
    journal: bool


class AsyncCalls(BlockingCalls):
    pass


def _same(text: str) -> str:
    return text


async def _asame(text: str) -> str:
    return text


class _Timer:
    """Gives a new text for each call, and times the calls."""

    def __init__(self, job: BlockingCalls) -> None:
        current_take().journal.enabled = job.journal  # One worker serves both sides, turn and turn about.
        self._job = job
        self._durations: list[float] = []

    def __iter__(self) -> Iterator[str]:
        for number in range(self._job.calls):
            started = time.perf_counter()
            yield f"{number} {self._job.text}"
            self._durations.append(time.perf_counter() - started)

    def median_ms(self) -> float:
        return 1000 * statistics.median(self._durations)


@agent
class Caller:
    @take
    def blocking(self, job: BlockingCalls) -> float:
        create, stream = fleet.openai().chat.completions.create, "streamed" in job.kind
        for text in (timer := _Timer(job)):
            if job.kind == "step":
                fleet.step(_same, text) if job.journal else _same(text)
            elif job.kind.startswith("chat"):
                fleet.chat(text, stream=stream)
            else:
                reply = create(model="m", messages=[{"role": "user", "content": text}], stream=stream)
                for _ in reply if stream else ():
                    pass
        return timer.median_ms()

    @take
    async def awaiting(self, job: AsyncCalls) -> float:
        create, stream = fleet.async_openai().chat.completions.create, "streamed" in job.kind
        for text in (timer := _Timer(job)):
            if job.kind == "step":
                await (fleet.astep(_asame, text) if job.journal else _asame(text))
            elif job.kind.startswith("chat"):
                await fleet.achat(text, stream=stream)
            else:
                reply = await create(model="m", messages=[{"role": "user", "content": text}], stream=stream)
                if stream:
                    async for _ in reply:
                        pass
        return timer.median_ms()


class Checks(BaseModel):
    on: bool


@agent
class Switch:
    @take
    async def switch(self, checks: Checks) -> None:
        set_checks(checks.on)


class Doomed(BaseModel):
    pass


@agent
class Refuser:
    @take
    async def refuse(self, job: Doomed) -> None:
        raise Fail("It is meant to fail.")


@agent
class Numbers:
    @asset
    def numbers(self, start: int) -> list[dict[str, object]]:
        return [{"number": each, "text": "x" * 100} for each in range(start, start + 20)]
