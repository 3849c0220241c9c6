from agentspaces_django.testing.replies import Json

from . import asked, structured

REMARKS = [
    {"problem": "The name goes into the SQL unescaped.", "severity": "high"},
    {"problem": "The query has no limit.", "severity": "high"},
    {"problem": "The variable x says nothing.", "severity": "low"},
]


def reply(request: Json) -> str:
    system, question = asked(request)
    if system.startswith("List"):
        return structured(REMARKS)
    return structured("block" if "unescaped" in question or "uptime" in system else "allow")
