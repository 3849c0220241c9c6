"""The labelled agents, and a way to make cards live without running them."""

import csv
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.test import override_settings

from agentspaces_django import fleet
from agentspaces_django.agents.cards import Card, Skill
from agentspaces_django.agents.directory import publish
from agentspaces_django.conf import settings
from agentspaces_django.group import connect, prepare
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.space.hub import hub

_INPUT = {"type": "object", "properties": {"text": {"type": "string"}}}


def labelled() -> list[dict[str, str]]:
    """Model-labelled. Each agent has a `close` question, and a `distant` one that avoids its card's words."""
    with Path(__file__).with_name("labelled.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def crowd(count: int) -> dict[str, str]:
    """Distinct descriptions, each made of three of the labelled ones, so that every word is on many cards."""
    rows, chance = labelled(), random.Random(0)
    picks = (chance.sample(rows, 3) for _ in range(count))
    return {f"{p[0]['agent']}_{n}": " ".join(each["description"] for each in p) for n, p in enumerate(picks)}


@contextmanager
def live(descriptions: dict[str, str], embedder: dict[str, Any]) -> Iterator[None]:
    with override_settings(AGENTSPACES={"EMBEDDER": embedder, "DISCOVERY_TOOLS": {"AGENTS": True}}):
        skill = Skill("handle", "", "work", "Request", _INPUT, {}, {}, [])
        cards = [Card(settings().peer, name, said, (skill,)) for name, said in descriptions.items()]
        deck, presence = block(publish(block(connect(BLOCKING)), cards)), block(prepare(BLOCKING)).presence
        hub().soon(lambda: presence.describe(deck=deck, started=time.time()))
        presence.start()
        while {card.name for card in fleet.agents()} != descriptions.keys():
            time.sleep(0.05)
        yield
