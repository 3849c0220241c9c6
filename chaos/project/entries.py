from pydantic import BaseModel


class Job(BaseModel):
    name: str
    stream_chat: bool = False
    stream_raw: bool = False
    tools: int = 1  # How many the model calls at once.
    child: str | None = None  # "def" or "async def"


class BlockingJob(Job):
    pass


class AsyncJob(Job):
    pass


class BlockingPart(BaseModel):
    name: str


class AsyncPart(BaseModel):
    name: str


class Receipt(BaseModel):
    """What a run of a handler was handed at each step."""

    name: str
    run: str
    values: dict[str, str]
