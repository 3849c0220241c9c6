"""What an asset answers with."""

from collections.abc import AsyncIterable, Iterable, Mapping
from itertools import islice
from typing import Any

from django.db.models import Model, QuerySet

from ..conf import settings
from ..exceptions import Fail, InvalidInput
from ..space.entries import encode_value, is_entry_class
from ..space.faces import Face


class Rows(list[dict[str, Any]]):
    """A list of rows. `truncated` says that the source had more."""

    def __init__(self, rows: Iterable[Any] = (), *, truncated: bool = False) -> None:
        super().__init__(rows)
        self.truncated = truncated


async def _first(face: Face, returned: Any, count: int) -> list[Any]:
    """Reads no further, as the source may be endless."""
    if isinstance(returned, QuerySet):
        return await face.sync(lambda: list(returned[:count]))
    if isinstance(returned, AsyncIterable) and not face.blocking:
        rows = []
        async for row in returned:
            rows.append(row)
            if len(rows) == count:
                break
        return rows
    if isinstance(returned, str | bytes | Mapping) or is_entry_class(type(returned)):
        raise Fail(f"An asset returns a list of rows, and not one {type(returned).__name__}.")
    if not isinstance(returned, Iterable):
        raise Fail(
            f"An asset returns a list of rows, and not {type(returned).__name__}. For none, return []."
        )
    return list(islice(returned, count))


async def encode_rows(face: Face, returned: object) -> bytes:
    """The JSON of what a source returned. Raises Fail if that is not rows, or is too much."""
    limits = settings().assets
    rows = await _first(face, returned, limits.max_rows + 1)
    if len(rows) > limits.max_rows:
        raise Fail(
            f"The answer has more than {limits.max_rows:,} rows. Narrow the query, or raise "
            f"AGENTSPACES['ASSETS']['MAX_ROWS']."
        )
    for kind in set(map(type, rows)):
        if not (issubclass(kind, dict) or is_entry_class(kind)):
            hint = " Name its fields with .values(...)." if issubclass(kind, Model) else ""
            raise Fail(f"A row is a dict, a pydantic model or a dataclass, and not {kind.__name__}.{hint}")
    try:
        payload = encode_value(rows, "The answer")
    except InvalidInput as error:
        raise Fail(str(error)) from None
    if len(payload) > limits.max_bytes:
        raise Fail(
            f"The answer is {len(payload):,} bytes as JSON, over the limit of {limits.max_bytes:,}. "
            f"Narrow the query, or raise AGENTSPACES['ASSETS']['MAX_BYTES']."
        )
    return payload
