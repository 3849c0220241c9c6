"""The steps of the agent loop, for peers. They use the OpenAI SDK itself, with no framework around it."""

import json
from typing import Any

from openai import AsyncOpenAI, OpenAI

from benchmarks import work

Message = dict[str, Any]

_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
_FUNCTION = {"name": "lookup", "description": work.lookup.__doc__, "parameters": _PARAMETERS}
_ASKED = {"model": "bench", "tools": [{"type": "function", "function": _FUNCTION}]}
_blocking, _awaiting = OpenAI(), AsyncOpenAI()


def opening(number: int, text: str) -> list[Message]:
    return [{"role": "user", "content": work.question(number, text)}]


def ask(messages: list[Message]) -> Message:
    return _blocking.chat.completions.create(messages=messages, **_ASKED).choices[0].message.to_dict()


async def aask(messages: list[Message]) -> Message:
    return (await _awaiting.chat.completions.create(messages=messages, **_ASKED)).choices[0].message.to_dict()


def use(call: dict[str, Any]) -> Message:
    content = work.lookup(**json.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": content}


async def ause(call: dict[str, Any]) -> Message:
    return use(call)
