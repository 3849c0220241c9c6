from pydantic import BaseModel


class Seen(BaseModel):
    """That a handler ran. It is committed with the completion, so there is one for each."""

    by: str
    what: object
    pid: int


class Memo(BaseModel):
    number: int


class Survey(BaseModel):
    prompt: str


class Sample(BaseModel):
    value: float


class Head(BaseModel):
    doc: str


class Body(BaseModel):
    doc: str


class Footnote(BaseModel):
    doc: str


class Deposit(BaseModel):
    account: int
    amount: int


class Balance(BaseModel):
    account: int
    count: int = 0
    total: int = 0
    last: int = -1
    in_order: bool = True


class Haul(BaseModel):
    stalls: bool = False  # The cheapest bidder never finishes it.
