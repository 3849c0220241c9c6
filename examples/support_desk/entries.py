from typing import Literal

from pydantic import BaseModel

Topic = Literal["damage", "delivery", "other"]
Source = Literal["order", "policy", "history"]


class Enquiry(BaseModel):
    ticket_id: int


class Unsorted(BaseModel):
    text: str


class Lookup(BaseModel):
    ticket_id: int
    topic: Topic
    source: Source


class Reply(BaseModel):
    ticket_id: int
    question: str
    notes: list[str]
    refunded: bool
    text: str


class Verdict(BaseModel):
    ticket_id: int
    tally: dict[str, int]
