import pytest
from pydantic import BaseModel

from agentspaces_django import Part, agent, ballot, bid, join, notify, on_estimate, propose, reduce
from agentspaces_django.checks import problems


class Item(BaseModel):
    key: str
    labels: list[str]


def one(self, item: Item): ...
def bare(self, item): ...
def two(self, state: Item | None, item: Item): ...
def stateless(self, state, item: Item): ...


@pytest.mark.parametrize(
    ("decorator", "method", "advice"),
    [
        (notify(on="writen"), one, "Did you mean 'written'"),
        (notify, bare, "Give 'item' a type hint"),
        (propose(key="kye", quorum=1), one, "no field 'kye'. Did you mean 'key'"),
        (propose(key="labels", quorum=1), one, "cannot apply to Item"),
        (propose(key="key", options=["yes"], quorum=1), one, "2 to 100 different texts"),
        (propose(key="key", options="yes,no", quorum=1), one, "must be a list"),
        (propose(key="key", quorum=0), one, "quorum=0 must be a whole number, 1 or more"),
        (propose(key="key", quorum=1, vote="work"), one, "['votes', 'work']"),
        (propose, one, "quorum=None"),
        (ballot("x"), one, "is given an agentspaces_django.Proposal"),
        (ballot(where="quorom = 3"), bare, "Did you mean 'quorum'"),
        (on_estimate(7), bare, "prefix=7 must be text"),
        (join("key"), bare, "Give 'item' a type hint"),
        (join("id"), one, "no field 'id'"),
        (join("key", [Item, Item]), one, "one Part for each"),
        (join("key", [Part(Item, at_least=2)]), one, "list[Item], but its type hint"),
        (join("key", [Part(Item, counted_by="key")]), bare, "whole number"),
        (join("key", [Part(Item, optional=True)]), bare, "not optional"),
        (join("key", within="soon"), one, "not a duration"),
        (reduce("key"), one, "the state and an element"),
        (reduce("key"), stateless, "the state's entry class"),
        (reduce, two, "key='' cannot apply"),
        (bid, one, "one @take of Item"),
    ],
)
def test_a_mistaken_declaration_fails_the_check_and_names_its_method(decorator, method, advice):
    method.__declared__ = ()
    agent(type("Mistaken", (), {"work": decorator(method), "__module__": __name__}))
    [problem] = problems()
    assert problem.msg.startswith(f"{__name__}.Mistaken.work: ")
    assert advice in problem.msg
