"""Agents with awkward inputs and outputs. Importing this declares none of them."""

from datetime import datetime

from pydantic import BaseModel, RootModel, field_serializer

from agentspaces_django import agent, current_take, take


class Question(BaseModel):
    about: str


class Place(BaseModel):
    city: str


class Forecast(BaseModel):
    place: Place
    at: datetime
    then: "Forecast | None" = None


class Alert(BaseModel):
    """It is written in another form than it is read."""

    level: int

    @field_serializer("level")
    def as_text(self, level) -> str:
        return str(level)


class Numbers(RootModel[list[int]]):
    pass


def office():
    @agent(description="Tells the\x1b weather")
    class Forecaster:
        @take(result_space=None)
        def answer(self, question: Question) -> Forecast | list[Forecast] | Alert | None:
            current_take().emit("Looking outside")
            current_take().emit({"clouds": 3})
            today = Forecast(place=Place(city="Oslo"), at=datetime(2030, 1, 1))
            return {"today": today, "week": [today], "storms": Alert(level=3)}.get(question.about)

    @agent
    class Adder:
        @take
        def add(self, numbers: Numbers) -> int:
            return sum(numbers.root)

    return Forecaster, Adder
