"""The agents that real workers run. They note what they do in files, where a test can count it."""

import asyncio
import os
import signal
import time
from pathlib import Path

from pydantic import BaseModel

from agentspaces_django import Fail, agent, current_take, fleet, take
from agentspaces_django.exceptions import LeaseLost


def note(path, text):
    with Path(path).open("a") as file:
        file.write(f"{text}\n")


def notes(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def wait_at(gate):
    while not Path(gate).exists():
        time.sleep(0.01)


class Number(BaseModel):
    value: int


class Square(BaseModel):
    of: int
    value: int
    pid: int


@agent(description="Squares a number")
class Squarer:
    @take(concurrency=200, result_space=None)
    async def square(self, number: Number) -> Square:
        await asyncio.sleep(0)
        return Square(of=number.value, value=number.value**2, pid=os.getpid())


class Question(BaseModel):
    text: str


class Answer(BaseModel):
    text: str


@agent(description="Asks the model, which may call the other agents")
class Asker:
    @take
    def ask(self, question: Question) -> Answer:
        return Answer(text=fleet.chat(question.text, tools=fleet.tools(), stream=True).text)


class Loop(BaseModel):
    log: str
    seconds: float


@agent
class Looper:
    @take(lease="2s")
    def loop(self, job: Loop) -> int:
        note(job.log, "started")
        client, calls, end = fleet.openai(), 0, time.monotonic() + job.seconds
        while time.monotonic() < end:
            client.chat.completions.create(model="scripted", messages=[{"role": "user", "content": "Go on"}])
            calls += 1
        return calls


class Hang(BaseModel):
    log: str
    gate: str


@agent
class Hanger:
    @take(lease="1s")
    def hang(self, job: Hang) -> str:
        """The first attempt is silent until the gate opens, and then tries to write."""
        held = current_take()
        if held.attempt == 1:
            wait_at(job.gate)
            try:
                held.renew()
            except LeaseLost:
                note(job.log, "refused")
        return f"attempt {held.attempt}"


class Hold(BaseModel):
    gate: str


@agent
class Holder:
    @take
    def hold(self, job: Hold) -> dict:
        """Says where it runs, and streams on until the gate opens."""
        held = current_take()
        held.emit({"pid": os.getpid(), "at": time.time()})
        held.emit_token(f"from {os.getpid()}")
        wait_at(job.gate)
        held.emit_token(", done")
        return {"pid": os.getpid(), "attempt": held.attempt}


class Top(BaseModel):
    n: int


class Middle(BaseModel):
    n: int


class Bottom(BaseModel):
    n: int


@agent
class TopAgent:
    @take(concurrency=1)
    def run(self, job: Top) -> str:
        return f"top({fleet.call(Middle(n=job.n))})"


@agent
class MiddleAgent:
    @take(concurrency=1)
    async def run(self, job: Middle) -> str:
        return f"middle({await fleet.acall(Bottom(n=job.n))})"


@agent
class BottomAgent:
    @take(concurrency=1)
    def run(self, job: Bottom) -> str:
        return f"bottom({fleet.call(Top(n=job.n - 1)) if job.n else ''})"


class Mark(BaseModel):
    log: str
    text: str


@agent
class Marker:
    @take
    def mark(self, job: Mark) -> None:
        note(job.log, job.text)


class Busy(BaseModel):
    seconds: int


@agent
class Hog:
    @take
    def hog(self, job: Busy) -> int:
        """Holds the GIL throughout."""
        import ctypes

        ctypes.PyDLL(None).sleep(job.seconds)
        return current_take().attempt


class Research(BaseModel):
    log: str


@agent
class Researcher:
    @take
    def research(self, job: Research) -> str:
        def look_up(page: int) -> str:
            """Reads a page."""
            note(job.log, page)
            return f"Page {page}"

        current_take().emit({"pid": os.getpid()})
        return fleet.chat("Read five pages", tools=[look_up], stream=True).text


class Errand(BaseModel):
    log: str
    gate: str


class Delegation(BaseModel):
    errand: Errand
    by_model: bool


@agent
class Runner:
    @take
    def run(self, job: Errand) -> str:
        note(job.log, "started")
        wait_at(job.gate)
        return "delivered"


@agent
class Delegator:
    @take
    async def delegate(self, job: Delegation) -> str:
        current_take().emit({"pid": os.getpid()})
        if job.by_model:
            return (await fleet.achat("Delegate", tools=fleet.tools())).messages[-2]["content"].strip('"')
        return await fleet.acall(job.errand)


class Doze(BaseModel):
    log: str
    gate: str


@agent
class Dozer:
    @take(lease="2s", attempts=10)
    def doze(self, job: Doze) -> int:
        """The first attempt freezes its own process, and writes all that it can when it wakes."""
        held, pid = current_take(), os.getpid()

        def whose():
            if held.attempt == 1:
                note(job.log, "frozen")
                signal.raise_signal(signal.SIGSTOP)  # Unlike os.kill, it stops this thread first.
                held.emit_token("stale")
            return pid

        try:
            found = fleet.step(whose)
        except LeaseLost:
            note(job.log, "refused")
            return pid
        held.emit_token(f"from {found}")
        note(job.log, "stepped")
        while not Path(job.gate).exists():
            held.renew()
            time.sleep(0.05)
        return found


class Poison(BaseModel):
    gate: str


@agent
class Poisoned:
    @take(attempts=1)
    def swallow(self, job: Poison) -> None:
        wait_at(job.gate)
        os.kill(os.getpid(), signal.SIGKILL)


class Nap(BaseModel):
    log: str
    gate: str
    seconds: float


@agent
class Napper:
    @take(attempts=1)
    def nap(self, job: Nap) -> str:
        note(job.log, "started")
        wait_at(job.gate)
        time.sleep(job.seconds)
        return "rested"


class Fragile(BaseModel):
    needs: str


@agent
class Breaker:
    @take
    def work(self, job: Fragile) -> int:
        if not Path(job.needs).exists():
            raise Fail("It is not mended yet.")
        return current_take().attempt
