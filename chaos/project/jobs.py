"""Each step is given the value of the one before, so a wrong replay changes all that follows."""

from typing import Any

from agentspaces_django import agent, current_take, fleet, take

from .effects import Run, aact, act, look_up, notify, running
from .entries import AsyncJob, AsyncPart, BlockingJob, BlockingPart, Job, Receipt

# Each lease that a fault runs out spends an attempt, and here a task may meet many faults.
TERMS: dict[str, Any] = {"lease": "5s", "attempts": 20, "result_space": "results"}


def _chat(run: Run, job: Job, prompt: str) -> dict[str, Any]:
    tools = [look_up, notify][: job.tools]
    return {"prompt": prompt, "tools": tools, "stream": job.stream_chat, "metadata": run.label("chat")}


def _request(run: Run, prompt: str) -> dict[str, Any]:
    return {"model": "chaos", "messages": [{"role": "user", "content": prompt}], "metadata": run.label("raw")}


def _relay(chunk: Any) -> str:
    text = (chunk.choices and chunk.choices[0].delta.content) or ""
    current_take().emit_token(text)
    return text


def _part(job: Job) -> BlockingPart | AsyncPart:
    return (BlockingPart if job.child == "def" else AsyncPart)(name=f"{job.name}/child")


@agent
class Blocking:
    def __init__(self) -> None:
        self.client = fleet.openai()

    @take(**TERMS)
    def job(self, job: BlockingJob) -> Receipt:
        with running(job.name) as run:
            value = run.handed("first", fleet.step(act, "first", job.name))
            value = run.handed("chat", fleet.chat(**_chat(run, job, value)).text)
            if job.stream_raw:
                with self.client.chat.completions.create(**_request(run, value), stream=True) as chunks:
                    value = "".join(map(_relay, chunks))
            else:
                value = self.client.chat.completions.create(**_request(run, value)).choices[0].message.content
            run.handed("raw", value)
            if job.child:
                value = run.handed("child", fleet.call(_part(job)).run)
            run.handed("last", fleet.step(act, "last", value))
            return run.receipt()

    @take(**TERMS)
    def part(self, part: BlockingPart) -> Receipt:
        with running(part.name) as run:
            value = run.handed("first", fleet.step(act, "first", part.name))
            reply = self.client.responses.create(model="chaos", input=value, metadata=run.label("raw"))
            run.handed("raw", reply.output_text)
            return run.receipt()


@agent
class Awaiting:
    def __init__(self) -> None:
        self.client = fleet.async_openai()

    @take(**TERMS)
    async def job(self, job: AsyncJob) -> Receipt:
        with running(job.name) as run:
            value = run.handed("first", await fleet.astep(aact, "first", job.name))
            value = run.handed("chat", (await fleet.achat(**_chat(run, job, value))).text)
            create: Any = self.client.chat.completions.create
            reply = await create(**_request(run, value), stream=job.stream_raw)
            if job.stream_raw:
                async with reply as chunks:
                    value = "".join([_relay(chunk) async for chunk in chunks])
            else:
                value = reply.choices[0].message.content
            run.handed("raw", value)
            if job.child:
                value = run.handed("child", (await fleet.acall(_part(job))).run)
            run.handed("last", await fleet.astep(act, "last", value))
            return run.receipt()

    @take(**TERMS)
    async def part(self, part: AsyncPart) -> Receipt:
        with running(part.name) as run:
            value = run.handed("first", await fleet.astep(aact, "first", part.name))
            reply = await self.client.responses.create(model="chaos", input=value, metadata=run.label("raw"))
            run.handed("raw", reply.output_text)
            return run.receipt()
