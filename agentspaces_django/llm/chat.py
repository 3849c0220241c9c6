"""The tool loop."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from ..conf import settings
from ..exceptions import InvalidInput, ModelError
from ..runtime.take import running
from ..space.entries import describe
from ..space.faces import Face
from .exchange import ask
from .replies import Message, Turn, Usage
from .structured import output_of
from .toolbox import Toolbox, Tools, answer_calls, well_formed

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
    if "conversation" in options:
        raise InvalidInput("conversation= is not supported. Start the prompt with the last reply's messages.")
    if "messages" in options:
        raise InvalidInput("messages= is not an option. Give the messages as the prompt.")


def _check_turn(turn: Turn, structured: bool) -> None:
    must_be_whole = structured or "tool_calls" in turn.message
    if turn.message.get("refusal") and not turn.text:
        raise ModelError(f"The model refused: {turn.message['refusal']}")
    if turn.finish_reason in ("content_filter", "error") or (
        must_be_whole and turn.finish_reason == "length"
    ):
        raise ModelError(f"The model's reply was cut short, with finish_reason {turn.finish_reason!r}.")


async def chat(
    face: Face,
    prompt: Prompt,
    system: str | None,
    model: str | None,
    tools: Tools,
    output: Any,
    stream: bool,
    options: dict[str, Any],
) -> Reply:
    _check_options(options)
    messages, toolbox, usage = _messages(prompt, system), Toolbox(tools), Usage()
    structured = None if output is None else output_of(output)
    request = {"model": model or settings().model, **options, "messages": messages}
    if structured:
        request.setdefault("response_format", structured.response_format)
    corrections, text = 0, _Stream()
    try:
        for _ in range(settings().limits.chat_turns):
            offered = await toolbox.current(face)
            turn = await ask(face, _with_tools(request, offered), text.add if stream else None)
            usage += turn.usage
            _check_turn(turn, bool(structured))
            messages.append(turn.message)
            if calls := turn.message.get("tool_calls"):
                text.retract()
                messages += await answer_calls(face, offered, calls)
                turn.message["tool_calls"] = list(map(well_formed, calls))
                if request.get("tool_choice") != "none":  # Forcing a call on every turn would never end.
                    request.pop("tool_choice", None)
                continue
            try:
                parsed = structured.parse(turn.text) if structured else None
            except ValidationError as error:
                if (corrections := corrections + 1) > CORRECTIONS:
                    raise ModelError(f"The model's JSON does not fit output=: {describe(error)}") from None
                text.retract()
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
    except BaseException:
        text.retract()
        raise


def _with_tools(request: dict[str, Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    if offered:
        return request | {"tools": [tool.definition() for tool in offered.values()]}
    # Providers refuse an empty list of tools, and options about tools without one.
    return {key: value for key, value in request.items() if key not in ("tool_choice", "parallel_tool_calls")}
