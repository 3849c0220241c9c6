"""What a discovery tool answers: JSON within the cap, which says when it was cut."""

from bisect import bisect_right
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

    def result(shown: list[str], rest: str = "") -> str:
        start = f"{{{_json(name)}:[{','.join(shown)}]"
        if len(shown) == total and not more:
            return start + "}"
        note = f"{len(shown)} of {'more than ' * more}{total} shown. {advice}"
        return f'{start},"truncated":{_json(note)}{rest}}}'

    shown, size = [], 0
    for item in map(_json, items):
        shown.append(item)
        if (size := size + len(item) + 1) > room:
            break
    first = shown[0] if shown else ""
    while shown and len(result(shown)) > room:
        shown.pop()
    if shown or not first:
        return result(shown)

    # No query could narrow one item, such as a long document, so as much of it is given as fits.
    def begun(length: int) -> str:
        return result([], f',"start":{_json(first[:length])}' if length else "")

    return begun(bisect_right(range(1, room), room, key=lambda length: len(begun(length))))
