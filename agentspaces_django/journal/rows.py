"""Django model instances, as a step left them."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from django.apps import apps
from django.db.models import Model
from django.db.models.fields.files import FieldFile

# Related instances refer back to each other. These are the ones whose state is being taken.
_above: ContextVar[tuple[int, ...]] = ContextVar("agentspaces_rows", default=())


def state_of(row: Model, packed: Callable[[dict[str, Any]], dict[str, Any]]) -> list[Any]:
    """Its fields, annotations and selected relations. A field that is left out loads when it is next read.

    `packed` gives those attributes that can be stored.
    """
    before = _above.set(above := (*_above.get(), id(row)))
    try:
        held = {
            k: v.name if isinstance(v, FieldFile) else v for k, v in vars(row).copy().items() if k != "_state"
        }
        related = {
            name: each and [each._meta.label, state_of(each, packed)]
            for name, each in row._state.fields_cache.copy().items()
            if id(each) not in above
        }
        return [row._state.db, row._state.adding, packed(held), related]
    finally:
        _above.reset(before)


def restore(row: Model, state: list[Any]) -> Model:
    row._state.db, row._state.adding, held, related = state
    vars(row).update(held)
    for name, each in related.items():
        mine = row._state.fields_cache.get(name)
        if (
            each
            and mine
            and mine._meta.label == each[0]
            and mine.pk in (None, each[1][2].get(mine._meta.pk.attname))
        ):
            restore(mine, each[1])  # The handler may hold it too.
        else:
            row._state.fields_cache[name] = each and rebuild(apps.get_model(each[0]), each[1])
    return row


def rebuild(cls: Any, state: list[Any]) -> Model:
    names = [each.attname for each in cls._meta.concrete_fields if each.attname in state[2]]
    return restore(cls.from_db(state[0], names, [state[2][name] for name in names]), state)
