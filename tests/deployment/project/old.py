import time

from pydantic import BaseModel

from agentspaces_django import agent, take


class Order(BaseModel):
    number: int
    size: int


@agent
class Shipper:
    @take(where="size > 2 and size < 9", result_space=None)
    def by_lorry(self, order: Order) -> dict:
        time.sleep(0.3)
        return {"release": "old", "by": "lorry", "number": order.number}

    @take(where="size <= 2", result_space=None)
    def by_post(self, order: Order) -> dict:
        return {"release": "old", "by": "post", "number": order.number}
