"""Journals the turns of one `fleet.chat`.

They form a chain: each turn's key follows from what the turn before it said and what its tools answered.
The chain starts from the prompt, but not from the live set of agents or the remembered history, which change
between attempts through no fault of the task. A chat whose prompt has changed takes over the chain of the
chat that held its position before, as far as that chain called tools.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import astuple
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..journal.identity import Identity
from ..journal.journal import Place
from ..journal.values import pack
from ..runtime import steps, transactions
from ..runtime.take import Take
from ..space.faces import Face
from .replies import Message, Turn, Usage

_WHAT = "a model's reply"

# These do not bear on the reply.
_INCIDENTAL = frozenset({"timeout", "extra_headers", "metadata", "prompt_cache_key", "stream_options"})

# What a prompt may hold that is new on every attempt.
_TIME = re.compile(r"\d(?:\d{3}-\d\d-\d\d[T ]\d)?\d?:\d\d[\d:.]*|1\d{9,18}(?:\.\d+)?")
_RANDOM = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\d{0,12}\.\d{6,}|[Aa]ttempt:? #?\d+")


def _plain(value: object) -> Any:
    """The SDK also accepts models and datetimes, and markers such as `omit`."""
    return to_jsonable_python(value) if isinstance(value, BaseModel | datetime) else type(value).__name__


def _timeless(prompt: str) -> str:
    return _RANDOM.sub("", _TIME.sub("", prompt))


def _said(message: Message) -> list[Any]:
    """A message without the ids that a provider makes up."""
    return [message.get("content"), [each["function"] for each in message.get("tool_calls", ())]]


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _values(each)
    elif type(data) in (str, int) and 0 < len(str(data)) <= 200:
        yield json.dumps(str(data))[1:-1]


def _names(prompt: str, value: str) -> bool:
    """Whether `value` stands in the prompt by itself, and not as part of a time, say."""
    alone = rf"(?:(?<![\w:./-])|(?<=\\n)){re.escape(value)}(?![\w/-]|[:.]\w)"
    return value in prompt and bool(re.search(alone, prompt))


class Chain:
    def __init__(
        self,
        take: Take,
        request: dict[str, Any],
        tools: Callable[[Identity], list[Any]],
        conversation: str | None,
    ) -> None:
        """`tools` identifies what was given as `tools=`."""
        self._take, self._journal = take, take.journal
        exact, timeless = (tools(self._journal.identity(timeless=each)) for each in (False, True))
        self._model, self._has_tools = str(request["model"]), bool(exact)
        self._prompt = json.dumps({k: v for k, v in request.items() if k not in _INCIDENTAL}, default=_plain)
        self._own = self._journal.place("chat", pack([exact, conversation]), self._prompt)
        self._position = self._journal.place("position", pack([timeless, conversation]))
        self._places, self._conversation = [self._own, self._position], conversation
        self._finished = self._journal.key(self._position.key, "finished")
        self._start = self._key = self._own.key
        self._arguments: list[str] = []
        self._seen: int | None = None  # How many messages the key accounts for.

    def turn_id(self, opening: list[Message]) -> str:
        """Names the turn of the conversation that begins with these messages, alike on every attempt."""
        said = _timeless(json.dumps(opening, default=_plain))
        self._places.append(place := self._journal.place("turn", self._conversation or "", said))
        return place.key

    def give_back(self) -> None:
        for place in self._places:
            place.give_back()

    async def end(self, face: Face) -> None:
        """If a transaction takes back what the tools did, a repeat of this chat must take its place."""
        if self._arguments and (aliases := await transactions.open_aliases(face)):
            await face.sync(transactions.OnCommit, aliases, lambda: None, self.give_back)

    async def recall(self, face: Face, messages: list[Message]) -> Turn | None:
        """The reply that an earlier attempt got after these messages."""
        self._take.check()
        self._journal.moved_on()
        first, seen, self._seen = self._seen is None, self._seen, len(messages)
        if not first:
            self._key = self._journal.key(self._key, json.dumps(list(map(_said, messages[seen:]))))
        found = await self._journal.recall(face, self._key, _WHAT)
        if first and not found and (earlier := await self._predecessor(face)):
            self._start = self._key = earlier
            found = await self._journal.recall(face, self._key, _WHAT)
        if not found or (found[0] != self._own.key and "tool_calls" not in found[1]):
            return None
        self._take.lease.touch()
        self._take.trace("model", self._model, replayed=True)
        return self._note(Turn(found[1], found[2], Usage(*found[3])))

    async def record(self, face: Face, turn: Turn) -> None:
        self._note(turn)
        if not self._journal.enabled:
            return
        packed = {
            self._key: pack([self._own.key, turn.message, turn.finish_reason, list(astuple(turn.usage))])
        }
        if "tool_calls" not in turn.message and self._arguments:
            packed[self._finished] = pack([self._start, self._gist(), self._subjects()])
        elif "tool_calls" in turn.message and self._key == self._start:
            packed[self._position.key] = pack([self._start])
        await steps.record(face, self._take, "model", self._model, packed)

    def place_of(self, index: int, call: Message) -> Place:
        """For a tool call of the latest turn."""
        return Place(self._journal.key(self._key, json.dumps([index, call["function"]])), lambda: None)

    def _note(self, turn: Turn) -> Turn:
        self._journal.replied(self._key, self._finished)
        self._arguments += [each["function"]["arguments"] for each in turn.message.get("tool_calls", ())]
        return turn

    def _gist(self) -> str:
        return self._journal.key(_timeless(self._prompt))

    def _subjects(self) -> list[str]:
        """What the tools were given out of the prompt, such as the number of an order."""
        given: set[str] = set()
        for arguments in self._arguments[:100]:
            try:
                given.update(_values(json.loads(arguments)))
            except (ValueError, RecursionError):
                continue
        return [
            value for value in sorted(given)[:100] if _names(self._prompt, value) and not _TIME.search(value)
        ]

    async def _predecessor(self, face: Face) -> str | None:
        found = self._has_tools and await self._journal.recall(face, self._position.key, _WHAT)
        if not found:
            return None
        finished = await self._journal.recall(face, self._finished, _WHAT)
        # A finished chat about something else is another piece of work, which this attempt has skipped.
        if finished and finished[0] == found[0]:
            _, gist, subjects = finished
            if gist != self._gist() or not all(_names(self._prompt, each) for each in subjects):
                return None
        return str(found[0])
