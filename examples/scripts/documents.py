from agentspaces_django.testing.replies import Json

from . import asked, structured

# A review's subject, and whether its writer is pleased, by a word in it.
LABELS = {
    "early": ("delivery", True),
    "late": ("delivery", False),
    "bargain": ("price", True),
    "works": ("quality", True),
    "broke": ("quality", False),
    "sturdy": ("quality", True),
}


def reply(request: Json) -> str:
    system, review = asked(request)
    [(subject, pleased)] = [labels for word, labels in LABELS.items() if word in review]
    return structured(pleased if "pleased" in system else subject)
