"""A task's events, as lines on a terminal."""

import re
import time

from django.core.management.base import OutputWrapper

from agentspaces_django.fleet import Event

SHOWN_ARGUMENTS = 70


def _printable(text: str) -> str:
    """A model's text must not reach the terminal as escape sequences."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def _describe(event: Event) -> str | None:
    match event.type, event.data:
        case "started", _:
            return f"started attempt {event.attempt}"
        case "tool", {"status": "started", "name": name, "arguments": arguments}:
            cut = "..." * (len(arguments) > SHOWN_ARGUMENTS)
            return f"calls {name} {arguments[:SHOWN_ARGUMENTS]}{cut}"
        case "tool", {"replayed": True, "name": name}:
            return f"{name} is not run again: its result comes from the journal"
        case "tool", {"status": status, "name": name}:
            return f"{name} answered" if status == "done" else f"{name} gave an error"
        case "restarted", _:
            return "starts its text afresh"
        case "result", _:
            return "done"
        case "failed", {"reason": reason}:
            return f"failed: {reason}"
        case "progress", _:
            return None
    return event.type


class Transcript:
    def __init__(self, out: OutputWrapper) -> None:
        self._out = out
        self._began = time.monotonic()
        self._speaking: str | None = None  # The task whose tokens the current line holds.

    def show(self, event: Event) -> None:
        agent = (event.agent or "fleet").rpartition("/")[2]
        if event.type != "token":
            if text := _describe(event):
                self.line(agent, text)
        elif self._speaking == event.task:
            self._write(event.data)
        else:
            self._begin(agent, f"> {event.data.lstrip()}")
            self._speaking = event.task

    def line(self, who: str, text: str) -> None:
        self._begin(who, f"{text}\n")

    def end_line(self) -> None:
        if self._speaking:
            self._speaking = None
            self._write("\n")

    def _begin(self, who: str, text: str) -> None:
        self.end_line()
        self._write(f"{time.monotonic() - self._began:5.1f} s  {who:<13} {text}")

    def _write(self, text: str) -> None:
        self._out.write(_printable(text), ending="")
        self._out.flush()
