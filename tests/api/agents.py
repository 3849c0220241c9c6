"""The agents that the API's tests call. Importing this declares none of them."""

import threading
from typing import Any

from pydantic import BaseModel, field_validator

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import Fail


class Order(BaseModel):
    dish: str
    extras: Any = None

    @field_validator("dish")
    @classmethod
    def on_the_menu(cls, dish):
        if dish == "dodo":
            raise ValueError("it is off the menu")
        if dish == "fugu":
            raise RuntimeError("private detail")
        return dish


class Wash(BaseModel):
    plates: int


class Dry(BaseModel):
    plates: int


class Audit(BaseModel):
    pass


def kitchen():
    """A cook whose slow dishes wait at the gate, a helper with several handlers, and an inspector."""
    gate = threading.Event()

    @agent(description="Cooks a dish")
    class Cook:
        @take(attempts=1, concurrency=200)
        def cook(self, order: Order) -> dict:
            current_take().emit_token(f"{order.dish}\n\u2028")
            match order.dish:
                case "slow":
                    gate.wait(20)
                case "burnt":
                    raise ValueError("private detail")
                case "soup":
                    raise Fail("There is no soup.")
                case "feast":
                    fleet.call(Wash(plates=2))
                case "air":
                    return {"calories": float("nan")}
            return {"served": order.dish, "for": current_take().owner}

    @agent
    class Helper:
        @take(where="plates < 10")
        def wash(self, job: Wash) -> str:
            return "washed"

        @take
        def dry(self, job: Dry) -> None:
            pass

        @take(tags="manager")
        def audit(self, job: Audit) -> None:
            pass

    @agent
    class Inspector:
        @take
        def audit(self, job: Audit) -> str:
            return "private detail"

    return gate, (Cook, Helper, Inspector)
