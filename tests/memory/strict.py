"""What the strictest providers ask of a request's messages, taken together."""

import json
import re

from agentspaces_django.testing import HttpError


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def _check_text(text):
    assert isinstance(text, str) and text.strip(), "empty content"


def check(messages):
    assert "\\u0000" not in json.dumps(messages).replace("\\\\", ""), "NUL"
    json.dumps(messages, ensure_ascii=False, allow_nan=False).encode()
    while messages[0]["role"] in ("system", "developer"):
        messages = messages[1:]
    expected, owed, ids = "user", [], set()
    for message in messages:
        role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
        assert role == ("tool" if owed else expected), f"a {role} message is out of place"
        assert not message.keys() & {"audio", "annotations", "function_call", "cache_control"}
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", message.get("name", "absent"))
        if role == "user" and isinstance(content, list):
            assert content
            for part in content:
                if part["type"] == "image_url":
                    assert part["image_url"]["url"].startswith("data:"), "the link has expired"
                else:
                    assert part.keys() == {"type", "text"}
                    _check_text(part["text"])
        elif not (calls and content is None):
            _check_text(content)
        if role == "tool":
            assert message["tool_call_id"] == owed.pop(0)
        assert calls is None or (calls and role == "assistant")
        for call in calls or ():
            assert call["type"] == "function"
            assert re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call["id"]) and call["id"] not in ids
            assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"], parse_constant=_refuse), dict)
            ids.add(call["id"])
            owed.append(call["id"])
        expected = "user" if role == "assistant" and not calls else "assistant"
    assert expected == "assistant" and not owed, "there is nothing to answer"


def strictly(script):
    def answer(request):
        try:
            check(request["messages"])
        except (AssertionError, ValueError, LookupError, TypeError) as error:
            return HttpError(400, ascii(error))
        return script(request)

    return answer
