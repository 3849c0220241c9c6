"""What the scripted provider was asked, counted on its own side."""

import json

from agentspaces_django.testing import ScriptedModel


def bill(model: ScriptedModel) -> str:
    cut_off = {id(request) for request in model.abandoned}
    # Without the ids of tool calls, which would make a repeat look new.
    finished = [
        json.dumps([message.get("content") for message in request["messages"]])
        for request in model.requests
        if id(request) not in cut_off
    ]
    repeats = len(finished) - len(set(finished))
    verdict = f"Paid for twice: {repeats}." if repeats else "No finished model call was paid for twice."
    return (
        f"The provider counted {len(model.requests)} model calls: {len(finished)} finished, "
        f"{len(cut_off)} cut off.\n{verdict}"
    )
