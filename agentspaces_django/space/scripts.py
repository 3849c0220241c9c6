"""Assembles the Lua files into scripts."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_LUA = Path(__file__).parent / "lua"
_INCLUDE = re.compile(r"^--@include (\w+)$", re.MULTILINE)
_KEY = re.compile(r"^  (\w+) = prefix \.\. .*$", re.MULTILINE)


class Script(NamedTuple):
    source: str
    sha: str


def _expand(text: str, included: set[str]) -> str:
    def include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        return _expand((_LUA / "includes" / f"{match[1]}.lua").read_text("utf-8"), included)

    return _INCLUDE.sub(include, text)


@cache
def script(name: str) -> Script:
    """`lua/<name>.lua` with its includes, between the prelude and the prelude's `finish`."""
    body = (_LUA / f"{name}.lua").read_text("utf-8")
    source = _expand(
        f"#!lua flags=allow-oom\n--@include prelude\nreturn finish((function()\n{body}end)())", set()
    )
    # Redis would build every key's name on every call.
    used = set(re.findall(r"\bkey\.(\w+)", source))
    source = _KEY.sub(lambda line: line[0] if line[1] in used else "", source)
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())
