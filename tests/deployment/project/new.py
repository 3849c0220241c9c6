"""Beside the old release it has other filters, a further field and a further handler."""

from pydantic import BaseModel

from agentspaces_django import agent, take


class Order(BaseModel):
    number: int
    size: int
    note: str = "none"


class Refund(BaseModel):
    number: int


@agent
class Shipper:
    @take(where="size > 5", result_space=None)
    def by_lorry(self, order: Order) -> dict:
        return {"release": "new", "by": "lorry", "number": order.number, "note": order.note}

    @take(where="size <= 5", result_space=None)
    def by_post(self, order: Order) -> dict:
        return {"release": "new", "by": "post", "number": order.number, "note": order.note}

    @take(result_space=None)
    def refund(self, refund: Refund) -> dict:
        return {"release": "new", "by": "refund", "number": refund.number}
