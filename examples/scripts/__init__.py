"""The scripted model's replies, one module for each example. A reply depends on its request alone."""

import json

from agentspaces_django.testing.replies import Json


def asked(request: Json) -> tuple[str, str]:
    """The system message and the user's."""
    system, user = request["messages"][:2]
    return system["content"], user["content"]


def structured(value: object) -> str:
    """`output=` asks for anything but an object inside one, as `value`."""
    return json.dumps({"value": value})
