"""The orchestrator names neither of the other two: it finds them as tools, from their cards."""

import os

from pydantic import BaseModel, Field

from agentspaces_django import agent, current_take, fleet, take

EXAMPLE = "Brief me on tides, in French"
MAX_QUESTION = 2000

ORCHESTRATE = (
    "You lead a fleet of agents, which are your tools. Delegate summaries and translations to them, "
    "then answer briefly in plain text."
)
SUMMARIZE = "Write a briefing of three short sentences on the user's topic, in plain text."
TRANSLATE = "Reply with only a translation of the user's text into "


class Question(BaseModel):
    text: str = Field(min_length=1, max_length=MAX_QUESTION)


class Brief(BaseModel):
    topic: str


class Passage(BaseModel):
    text: str
    language: str = Field("French", description="The language to translate into")


@agent(description="Answers a request by delegating to the other agents")
class Orchestrator:
    @take(lease="2m")
    def answer(self, question: Question) -> str:
        current_take().emit({"pid": os.getpid()})
        tools = fleet.tools(timeout="2m")
        return fleet.chat(question.text, system=ORCHESTRATE, tools=tools, stream=True).text


@agent(description="Summarizes a topic into a short briefing")
class Summarizer:
    @take(lease="2m")
    def summarize(self, brief: Brief) -> str:
        return fleet.chat(brief.topic, system=SUMMARIZE, stream=True).text


@agent(description="Translates a text into another language")
class Translator:
    @take(lease="2m")
    async def translate(self, passage: Passage) -> str:
        reply = await fleet.achat(passage.text, system=TRANSLATE + passage.language, stream=True)
        return reply.text
