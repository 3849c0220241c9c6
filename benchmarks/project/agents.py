from pydantic import BaseModel

from agentspaces_django import agent, take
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
