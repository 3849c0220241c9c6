"""Reviews fan out to two labellers. Each review's labels are joined, and all are reduced to a digest."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel

from agentspaces_django import Entries, agent, fleet, join, notify, reduce, take

Subject = Literal["delivery", "price", "quality"]


class Batch(BaseModel):
    name: str
    texts: list[str]


class Document(BaseModel):
    batch: str
    number: int


class Review(Document):
    text: str


class Topic(Document):
    subject: Subject


class Mood(Document):
    pleased: bool


class Labelled(Topic, Mood):
    pass


class Digest(BaseModel):
    count: int = 0
    reviews: Counter[Subject] = Counter()
    pleased: Counter[Subject] = Counter()


@agent
class Labeller:
    @notify(concurrency=2)
    def topic(self, review: Review) -> Topic:
        reply = fleet.chat(review.text, system="What is this review about?", output=Subject)
        return Topic(batch=review.batch, number=review.number, subject=reply.parsed)

    @notify(concurrency=2)
    def mood(self, review: Review) -> Mood:
        reply = fleet.chat(review.text, system="Is this customer pleased?", output=bool)
        return Mood(batch=review.batch, number=review.number, pleased=reply.parsed)


@agent
class Editor:
    @take
    def fan_out(self, batch: Batch) -> Entries:
        return Entries(*(Review(batch=batch.name, number=n, text=text) for n, text in enumerate(batch.texts)))

    @join(["batch", "number"])
    def merge(self, topic: Topic, mood: Mood) -> Labelled:
        return Labelled(**dict(topic), pleased=mood.pleased)

    @reduce("batch")
    def add(self, digest: Digest | None, review: Labelled) -> Digest:
        digest = digest or Digest()
        digest.count += 1
        digest.reviews[review.subject] += 1
        digest.pleased[review.subject] += review.pleased
        return digest


GOODS = ["kettle", "lamp", "tent", "radio", "chair", "clock", "rug", "drill"]
REMARKS = ["arrived early", "arrived late", "was a bargain", "works well", "broke in a week", "is sturdy"]
BATCH = Batch(name="spring", texts=[f"The {item} {remark}." for item in GOODS for remark in REMARKS])


def main() -> None:
    print(f"Fanned out {len(fleet.call(BATCH))} reviews.")
    [digest] = fleet.space("work").read_all(Digest, where=f"count = {len(BATCH.texts)}", timeout=None)
    for subject, count in sorted(digest.reviews.items()):
        print(f"{subject}: {count} reviews, {digest.pleased[subject]} pleased")
