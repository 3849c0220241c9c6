from agentspaces_django.testing import Call
from agentspaces_django.testing.replies import Json

from . import asked, structured

CURT = "Wait."


def reply(request: Json) -> str | Call:
    system, text = asked(request)
    if system.startswith("What is"):
        return structured("damage" if "broken" in text else "delivery")
    if system.startswith("Note"):
        return system.splitlines()[-1]
    if system.startswith("Grade"):
        return structured("fail" if text.endswith(CURT) and "true" not in system else "pass")
    if not request.get("tools"):
        return CURT
    last = request["messages"][-1]
    if last["role"] != "tool":
        return Call("refund", {})
    if "error" in last["content"]:
        return "We are sorry. This order has had its refund."
    return "We are sorry. Your refund is on its way."
