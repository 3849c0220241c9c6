"""The tool loop."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from django.utils.functional import Promise
from pydantic import BaseModel, ValidationError

from ..conf import settings
from ..exceptions import InvalidInput, ModelError
from ..memory.conversations import Conversation, add_turn, history
from ..memory.messages import well_formed
from ..runtime.take import running
from ..space.entries import describe
from ..space.envelope import new_id
from ..space.faces import Face
from ..tools.tool import Tool
from .clients import default_model
from .exchange import ask
from .replies import Message, Turn, Usage
from .resuming import Chain
from .structured import output_of
from .toolbox import Toolbox, Tools, answer_calls

Prompt = str | Iterable[Mapping[str, Any] | BaseModel]

# How often a model is shown why its JSON does not fit, and asked again.
CORRECTIONS = 2


@dataclass(frozen=True)
class Reply:
    text: str
    parsed: Any  # An instance of `output`, if one was asked for.
    usage: Usage  # Of every model call in this chat.
    messages: list[Message]  # The whole exchange, fit to be the start of the next prompt.
    finish_reason: str | None

    def __str__(self) -> str:
        return self.text


def _messages(prompt: Prompt, system: str | None) -> list[Message]:
    prompt = str(prompt) if isinstance(prompt, Promise) else prompt
    system = str(system) if isinstance(system, Promise) else system
    given: list[Any] = [{"role": "user", "content": prompt}]
    if not isinstance(prompt, str):
        given = list(prompt) if isinstance(prompt, Iterable) else []
    given = [each.model_dump(exclude_none=True) if isinstance(each, BaseModel) else each for each in given]
    if not given or not all(isinstance(each, Mapping) and "role" in each for each in given):
        raise InvalidInput("A prompt is text, or a list of OpenAI messages that each have a 'role'.")
    return [{"role": "system", "content": system}] * bool(system) + [dict(each) for each in given]


class _Stream:
    """Sends one turn's text to the running task's events. Only the turn that is the answer keeps it there."""

    def __init__(self) -> None:
        self._take = running.get()

    def add(self, text: str) -> None:
        if self._take:
            self._take.stream(text, self)

    def retract(self) -> None:
        if self._take:
            self._take.retract(self)


def _check_options(options: Mapping[str, Any]) -> None:
    if "messages" in options:
        raise InvalidInput("messages= is not an option. Give the messages as the prompt.")


def _check_turn(turn: Turn, structured: bool) -> None:
    must_be_whole = structured or "tool_calls" in turn.message
    if turn.message.get("refusal") and not turn.text:
        raise ModelError(f"The model refused: {turn.message['refusal']}")
    if turn.finish_reason == "content_filter" or (must_be_whole and turn.finish_reason == "length"):
        raise ModelError(f"The model's reply was cut short, with finish_reason {turn.finish_reason!r}.")


class Chat:
    """One call of `fleet.chat`."""

    def __init__(
        self,
        prompt: Prompt,
        system: str | None,
        model: str | None,
        tools: Tools,
        output: Any,
        stream: bool,
        conversation: Conversation | None,
        options: dict[str, Any],
    ) -> None:
        _check_options(options)
        self._messages, self._toolbox = _messages(prompt, system), Toolbox(tools)
        self._structured = None if output is None else output_of(output)
        self._request = {"model": model or default_model(), **options, "messages": self._messages}
        if self._structured:
            self._request.setdefault("response_format", self._structured.response_format)
        self._conversation, self._streams, self._text = conversation, stream, _Stream()
        self._chain: Chain | None = None
        if take := running.get():
            named = f"{conversation.owner}\0{conversation.id}" if conversation else None
            self._chain = Chain(take, self._request, self._toolbox.identify, named)

    async def run(self, face: Face) -> Reply:
        try:
            reply = await (
                self._remembering(face, self._conversation) if self._conversation else self._loop(face)
            )
        except BaseException:
            self._text.retract()
            if self._chain:
                self._chain.give_back()
            raise
        if self._chain:
            await self._chain.end(face)
        return reply

    async def _remembering(self, face: Face, conversation: Conversation) -> Reply:
        messages = self._messages
        start = len(list(takewhile(lambda each: each["role"] in ("system", "developer"), messages)))
        turn_id = self._chain.turn_id(messages[start:]) if self._chain else new_id()
        messages[start:start] = earlier = await history(face, conversation, turn_id)
        reply = await self._loop(face)
        await add_turn(face, conversation, turn_id, messages[start + len(earlier) :])
        return reply

    async def _loop(self, face: Face) -> Reply:
        messages, structured, usage, corrections = self._messages, self._structured, Usage(), 0
        for _ in range(settings().limits.chat_turns):
            turn, offered = await self._turn(face)
            usage += turn.usage
            _check_turn(turn, bool(structured))
            messages.append(turn.message)
            if calls := turn.message.get("tool_calls"):
                self._text.retract()
                messages += await answer_calls(face, offered, calls, self._chain)
                turn.message["tool_calls"] = list(map(well_formed, calls))
                if (
                    self._request.get("tool_choice") != "none"
                ):  # Forcing a call on every turn would never end.
                    self._request.pop("tool_choice", None)
                continue
            try:
                parsed = structured.parse(turn.text) if structured else None
            except ValidationError as error:
                if (corrections := corrections + 1) > CORRECTIONS:
                    raise ModelError(f"The model's JSON does not fit output=: {describe(error)}") from None
                self._text.retract()
                problem = (
                    f"That does not fit the schema: {describe(error)}. Answer again, with only the JSON."
                )
                messages.append({"role": "user", "content": problem})
                continue
            return Reply(turn.text, parsed, usage, messages, turn.finish_reason)
        raise ModelError(
            f"The model gave no answer in {settings().limits.chat_turns} calls. "
            f"If the work needs more, raise AGENTSPACES['LIMITS']['CHAT_TURNS']."
        )

    async def _turn(self, face: Face) -> tuple[Turn, Mapping[str, Tool]]:
        """The model's next reply, and the tools that it may call."""
        if self._chain and (turn := await self._chain.recall(face, self._messages)):
            if self._streams and "tool_calls" not in turn.message:
                self._text.add(turn.text)
            return turn, await self._toolbox.resumed(face, self._messages)
        offer = await self._toolbox.offer(face, self._messages, _forced(self._request))
        try:
            turn = await ask(
                face, _with_tools(self._request, offer.shown), self._text if self._streams else None
            )
        except Exception:
            if take := running.get():
                take.journal.moved_on()  # No other call's reply is at fault.
            raise
        if self._chain:
            await self._chain.record(face, turn)
        return turn, offer.callable


def _forced(request: dict[str, Any]) -> str | None:
    match request.get("tool_choice"):
        case {"function": {"name": str(name)}}:
            return name
    return None


def _with_tools(request: dict[str, Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    if offered:
        return request | {"tools": [tool.definition() for tool in offered.values()]}
    # Providers refuse an empty list of tools, and options about tools without one.
    return {key: value for key, value in request.items() if key not in ("tool_choice", "parallel_tool_calls")}
