from agentspaces_django.testing.replies import Json

from . import asked, structured

# For each criterion, the words that fail it.
FAULTS = {"true": ["fish"], "direct reply": ["Whales"], "clear": ["Lunisolar"]}


def reply(request: Json) -> str:
    system, answer = asked(request)
    [words] = [words for criterion, words in FAULTS.items() if criterion in system]
    return structured("fail" if any(word in answer for word in words) else "pass")
