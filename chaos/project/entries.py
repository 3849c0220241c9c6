from typing import Any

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


SHOPS = 10
SALES = 4  # Of each case, all in one shop.


class Sale(BaseModel):
    shop: int
    number: int | None  # None closes the shop.


class Takings(BaseModel):
    shop: int
    numbers: list[int]


class Case(BaseModel):
    name: str
    number: int
    remark: bool  # Its join gets the optional part.
    padding: str  # Some are large enough to be stored apart.

    def sales(self) -> list[Sale]:
        return [Sale(shop=self.number % SHOPS, number=self.number * SALES + each) for each in range(SALES)]


class Claim(BaseModel):
    name: str
    padding: str


class Evidence(BaseModel):
    name: str
    number: int
    of: int


class Remark(BaseModel):
    name: str


class Lot(BaseModel):
    name: str


class Outcome(BaseModel):
    """What a handler at the end of one of a case's paths was given."""

    path: str
    case: str
    value: Any
    run: str
    attempt: int
