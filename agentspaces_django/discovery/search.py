"""Finding agents by what they do."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, cast

from pydantic import Field
from pydantic_core import from_json

from ..agents.cards import Card, Skill
from ..embedding.configured import check_question
from ..exceptions import InvalidInput
from ..group import connect
from ..space.faces import Face
from ..tools.agents import FleetTools
from ..tools.built_in import Arguments, BuiltInTool
from ..tools.tool import Search, ToolSet
from .results import capped

MOST_FOR_A_MODEL = 20


@dataclass(frozen=True)
class Match:
    agent: str  # As `peer/name`, which `to=` accepts.
    name: str
    description: str
    tool: str  # What `fleet.tools()` calls the handler.
    score: float  # From 0 to 1. Compare it only with others from the same embedder.
    card: Card = field(repr=False)
    skill: Skill = field(repr=False)


async def find(face: Face, scope: FleetTools, question: str, limit: int, *, per_agent: bool) -> list[Match]:
    """The handlers in `scope` that fit best. With `per_agent`, only each agent's best."""
    from .index import ranked

    question = check_question(question)
    if type(limit) is not int or limit < 1:
        raise InvalidInput("limit must be a whole number, 1 or more.")
    store, listed = await connect(face), await scope.listed(face)
    found: dict[str, Match] = {}
    for tool, score in await ranked(face, scope.surface, listed.in_order, question):
        key = tool.agent if per_agent else tool.name
        if key not in found and scope.wants(tool) and await listed.permits(store, tool.name):
            card = tool.card
            found[key] = Match(tool.agent, card.name, tool.description, tool.name, score, card, tool.skill)
            if len(found) == limit:
                break
    return list(found.values())


class _Question(Arguments):
    question: Annotated[
        str, Field(min_length=1, description="The kind of work, as an agent might describe it.")
    ]
    limit: Annotated[int, Field(ge=1, le=MOST_FOR_A_MODEL, description="How many agents to give.")] = 5


class FindAgents(BuiltInTool[_Question], Search):
    name = "find_fleet_agents"
    description = (
        "Searches the fleet for agents that can do something, best match first. Each result's `tool` names "
        "a tool that you can then call. If none fits, search again in other words."
    )
    arguments = _Question

    def __init__(self, scopes: Sequence[ToolSet]) -> None:
        self.scopes = scopes

    def over(self, scopes: Sequence[ToolSet]) -> "FindAgents":
        return FindAgents(scopes)

    async def answer(self, face: Face, asked: _Question) -> str:
        matches: dict[str, Match] = {}
        for scope in self.scopes:
            found = await find(face, cast(FleetTools, scope), asked.question, asked.limit, per_agent=False)
            matches |= {each.tool: each for each in found}
        best = sorted(matches.values(), key=lambda each: -each.score)[: asked.limit]
        return capped("agents", map(_shown, best), len(best), "These fit best.")

    def named_in(self, result: str) -> list[str]:
        with suppress(ValueError, LookupError, TypeError):  # An error, or chat memory has shortened it.
            return [str(each["tool"]) for each in from_json(result)["agents"]]
        return []


def _shown(match: Match) -> dict[str, Any]:
    score = round(match.score, 3)
    return {"tool": match.tool, "agent": match.agent, "description": match.description, "score": score}


class SearchableTools(FleetTools):
    """The fleet's tools, which `fleet.chat` puts behind a search when they are too many."""

    def search(self) -> Search:
        return FindAgents([self])
