"""Checks a query's parameters against the asset's card."""

import json
from collections.abc import Mapping
from typing import Any

from ..exceptions import InvalidInput, choices
from ..space.entries import encode_value
from ..space.envelope import INLINE_LIMIT
from ..space.payloads import parse
from .catalog import Asset


def _canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def as_data(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters as JSON data."""
    if not isinstance(parameters, Mapping):
        raise InvalidInput(f"The parameters must be an object, and not {type(parameters).__name__}.")
    data = {}
    for name, value in parameters.items():
        plain = parse(encode_value(value, f"The parameter {name!r:.80}"))
        # A set's order differs between processes.
        data[str(name)] = sorted(plain, key=_canonical) if isinstance(value, set | frozenset) else plain
    return dict(sorted(data.items()))


def encode(asset: Asset, data: dict[str, Any]) -> bytes:
    """The same bytes for queries that differ only in order, or in spelling out a default."""
    if (size := len(_canonical(data))) > INLINE_LIMIT:
        raise InvalidInput(f"The parameters of asset {asset.name!r} are {size:,} bytes, over 64 KiB.")
    declared = asset.parameters.get("properties", {})
    if unknown := next((name for name in data if name not in declared), None):
        hint = choices(unknown[:200], declared)
        raise InvalidInput(f"Asset {asset.name!r} has no parameter {unknown!r:.80}. {hint}")
    given = {name: value for name, value in data.items() if not _is_default(declared.get(name), value)}
    if errors := asset.skill.problems(given):
        from jsonschema.exceptions import best_match

        problems = "; ".join(
            f"{'.'.join(map(str, each.absolute_path))}: {each.message[-200:]}".removeprefix(": ")
            for each in (best_match([error]) for error in errors[:10])
        )
        raise InvalidInput(f"The parameters of asset {asset.name!r} are not valid: {problems}")
    return _canonical(given)


def _is_default(schema: object, value: object) -> bool:
    has_one = isinstance(schema, dict) and "default" in schema
    return has_one and _canonical(schema["default"]) == _canonical(value)  # type: ignore[index]
