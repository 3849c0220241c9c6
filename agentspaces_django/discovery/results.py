"""What a discovery tool answers: JSON within the cap, which says when it was cut."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import to_json

from ..conf import settings


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def capped(name: str, items: Iterable[Any], total: int, advice: str, *, more: bool = False) -> str:
    """`{name: [...]}` with as many whole items as fit. Of the `total`, `items` may be only the first.

    `more` says that the source itself left some out.
    """
    room = min(settings().discovery_tools.max_result_chars, settings().tools.max_result_chars)

    def result(shown: list[str]) -> str:
        start = f"{{{_json(name)}:[{','.join(shown)}]"
        if len(shown) == total and not more:
            return start + "}"
        note = f"{len(shown)} of {'more than ' * more}{total} shown. {advice}"
        return f'{start},"truncated":{_json(note)}}}'

    shown, size = [], 0
    for item in map(_json, items):
        if (size := size + len(item) + 1) > room:
            break
        shown.append(item)
    while shown and len(result(shown)) > room:
        shown.pop()
    return result(shown)
