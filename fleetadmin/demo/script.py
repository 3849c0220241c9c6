"""The scripted model. A reply depends on its request alone, so any call may be repeated or skipped."""

import json
import re

from agentspaces_django.testing import Call, Say
from agentspaces_django.testing.replies import Json

from .agents import SUMMARIZE, TRANSLATE

# Slow enough to watch.
THINKING = 0.3
PER_TOKEN = 0.04

TIDES = {
    "English": "The Moon and the Sun pull on the sea and cause the tides. Most coasts see two a day.",
    "French": "La Lune et le Soleil attirent la mer et causent les marées. "
    "La plupart des côtes en voient deux par jour.",
    "German": "Mond und Sonne ziehen das Meer an und verursachen die Gezeiten. "
    "Die meisten Küsten erleben zwei am Tag.",
    "Spanish": "La Luna y el Sol atraen el mar y causan las mareas. "
    "La mayoría de las costas tienen dos al día.",
}

_LANGUAGE = re.compile(
    r",?\s*\bin(?:to)? (French|German|Spanish|Italian|Portuguese|Dutch|Chinese|Japanese)\b", re.IGNORECASE
)
_PREAMBLE = re.compile(r"^(brief me on|tell me about|summari[sz]e|explain)\s+", re.IGNORECASE)


def reply(request: Json) -> Say:
    system, asked, *history = request["messages"]
    if system["content"] == SUMMARIZE:
        return _say(_summary(asked["content"]))
    if system["content"].startswith(TRANSLATE):
        return _say(_translation(asked["content"], system["content"].removeprefix(TRANSLATE)))
    results = [json.loads(message["content"]) for message in history if message["role"] == "tool"]
    return _next_step(asked["content"], results)


def _next_step(question: str, results: list[str | Json]) -> Say:
    if not results:
        topic = _PREAMBLE.sub("", _LANGUAGE.sub("", question)).strip(" .?!") or question
        return _call("fleet_summarizer", topic=topic)
    latest = results[-1]
    if not isinstance(latest, str):
        return _say(f"I could not finish. {latest['error']}")
    if len(results) == 1 and (language := _LANGUAGE.search(question)):
        return _call("fleet_translator", text=latest, language=language[1].title())
    return _say(latest)


def _summary(topic: str) -> str:
    if re.search(r"\btides?\b", topic, re.IGNORECASE):
        return TIDES["English"]
    return (
        f"You asked about “{topic}”, but the scripted model knows only tides. "
        "Set OPENAI_API_KEY or OPENAI_BASE_URL, and these same agents will ask a real one."
    )


def _translation(text: str, language: str) -> str:
    return TIDES[language] if text == TIDES["English"] and language in TIDES else f"[In {language}] {text}"


def _say(text: str) -> Say:
    return Say(text, delay=THINKING, token_delay=PER_TOKEN)


def _call(tool: str, **arguments: str) -> Say:
    return Say(calls=[Call(tool, arguments)], delay=THINKING)
