from pydantic import BaseModel

from agentspaces_django import Proposal, agent, ballot, bid, join, notify, reduce, take


class Plain(BaseModel):
    number: int


class Lot(Plain):
    pass


class Element(BaseModel):
    key: int
    amount: int


class BlockingElement(Element):
    pass


class Total(BaseModel):
    key: int
    amount: int


class Left(BaseModel):
    key: str


class Right(Left):
    pass


class Ping(Left):
    pass


class Done(Left):
    pass


def _added(total: Total | None, element: Element) -> Total:
    return Total(key=element.key, amount=element.amount + (total.amount if total else 0))


@agent
class Layers:
    @take
    async def plain(self, entry: Plain) -> int:
        return entry.number

    @reduce("key")
    async def awaiting(self, total: Total | None, element: Element) -> Total:
        return _added(total, element)

    @reduce("key")
    def blocking(self, total: Total | None, element: BlockingElement) -> Total:
        return _added(total, element)

    @join("key", result_space="work")
    async def pair(self, left: Left, right: Right) -> Done:
        return Done(key=left.key)

    @notify
    async def pong(self, ping: Ping) -> Done:
        return Done(key=ping.key)


class _Member:
    cost = 0

    @bid
    async def price(self, lot: Lot) -> float:
        return self.cost

    @take
    async def buy(self, lot: Lot) -> int:
        return self.cost

    @ballot
    async def vote(self, proposal: Proposal) -> str:
        return "approve"


for _cost in (3, 1, 2):
    agent(type(f"Member{_cost}", (_Member,), {"cost": _cost}))
