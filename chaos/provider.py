"""The model's script. No two of its answers are alike, so a repeat cannot pass for a replay."""

import json
import secrets
from hashlib import sha256

from agentspaces_django.testing.replies import Call, Json, Say

from . import trail
from .trail import Mark


def answer(request: Json) -> Say:
    job, run, step = (request["metadata"][name] for name in ("job", "run", "step"))
    messages = request.get("messages", [])
    names = {call["id"]: call["function"]["name"] for each in messages for call in each.get("tool_calls", ())}
    for each in messages:
        if each["role"] == "tool":
            trail.write(Mark("handed", job, run, f"tools.{names[each['tool_call_id']]}", each["content"]))

    nonce = secrets.token_hex(6)
    text, calls = f"{nonce} est la réponse à {job} ✓ ", []
    value = text
    if "tools" in request and not names:
        # This text streams too, and must be taken back.
        step, value, text = "chat.calls", nonce, "One moment. "
        calls = [Call(tool["function"]["name"], {"ticket": nonce}) for tool in request["tools"]]
    asked = json.dumps({name: each for name, each in request.items() if name != "metadata"}, sort_keys=True)
    trail.write(Mark("call", job, run, step, value, sha256(asked.encode()).hexdigest()[:32]))
    return Say(text, calls, delay=0.1 if request.get("stream") else 0.25, token_delay=0.02)
