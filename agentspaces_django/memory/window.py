"""The part of a conversation that a model is shown."""

import re
from hashlib import blake2b

from ..conf import settings
from .messages import NOTHING, Message, mend, parts, size

_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def _alternating(turn: list[Message]) -> list[Message]:
    """Many chat templates refuse two messages in a row from one side, or a user's after a tool's."""
    messages: list[Message] = []
    for message in turn:
        role, before = message["role"], messages[-1]["role"] if messages else None
        if role == before != "tool":
            message = message | {"content": parts(messages.pop()) + parts(message)}
        elif (before, role) == ("tool", "user"):
            messages.append({"role": "assistant", "content": NOTHING})
        if messages or role == "user":
            messages.append(message)
    return messages


def _exchanges(turn: list[Message], limit: int) -> list[list[list[Message]]]:
    """Each is a question, any rounds of tool calls, and an answer. A prompt that is a list may hold many."""
    exchanges: list[list[list[Message]]] = []
    for group in mend(_alternating(turn), limit):
        if group[0]["role"] == "user":
            exchanges.append([])
        exchanges[-1].append(group)
    return exchanges


class Window:
    """Is given turns newest first, and keeps what fits."""

    def __init__(self) -> None:
        conf = settings().memory
        # With a quarter for each message, the latest question and answer always fit.
        self._messages, self._chars, self._limit = conf.max_messages, conf.max_chars, conf.max_chars // 4
        self._ids: set[str] = set()
        self.history: list[Message] = []

    def add(self, turn: list[Message]) -> bool:
        """Whether there may be room for an older turn. An exchange that is too long loses tool rounds."""
        for question, *rounds, answer in reversed(_exchanges(turn, self._limit)):
            if not self._fits(question + answer):
                return False
            kept = [self._with_distinct_ids(each) for each in reversed(rounds) if self._fits(each)]
            self.history[:0] = [message for group in (question, *reversed(kept), answer) for message in group]
        return self._messages >= 2

    def _fits(self, messages: list[Message]) -> bool:
        """If they do, their room is taken."""
        chars = size(messages)
        if fits := len(messages) <= self._messages and chars <= self._chars:
            self._messages -= len(messages)
            self._chars -= chars
        return fits

    def _with_distinct_ids(self, group: list[Message]) -> list[Message]:
        """Some providers number their calls afresh in every reply, and others refuse an id used twice."""
        for call, result in zip(group[0]["tool_calls"], group[1:], strict=True):
            call_id = call["id"]
            while call_id in self._ids or not _LEGAL_ID.fullmatch(call_id):
                # Nine letters and digits are the one form that every provider takes.
                call_id = blake2b(f"{len(self._ids)}:{call_id}".encode()).hexdigest()[:9]
            self._ids.add(call_id)
            call["id"] = result["tool_call_id"] = call_id
        return group
