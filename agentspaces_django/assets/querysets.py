"""`serve_queryset`: a queryset as an asset, with only the fields and filters that it lists."""

import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Annotated, Any, Literal

from django.contrib.admin.utils import lookup_spawns_duplicates
from django.db.models import Manager, Model, QuerySet
from pydantic import Field

from ..agents import declarations
from ..agents.handlers import Site, positive
from ..conf import settings
from ..durations import Duration
from ..exceptions import Fail, InvalidInput
from ..runtime.take import current_take
from .declarations import AssetDeclaration
from .lookups import field_at, hint_for
from .rows import Rows

LAST_OFFSET = 1_000_000

Restrict = Callable[[QuerySet[Any], str | None], QuerySet[Any]]


def _names(given: object, what: str) -> list[str]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise InvalidInput(f"{what}={given!r:.80} must be a list of names.")
    return list(given)


def _narrowed(rows: QuerySet[Any], lookup: str, value: object) -> QuerySet[Any]:
    """A join to many would repeat rows."""
    if lookup_spawns_duplicates(rows.model._meta, lookup):
        return rows.filter(pk__in=rows.model._base_manager.filter(**{lookup: value}).values("pk"))
    return rows.filter(**{lookup: value})


@dataclass(frozen=True, kw_only=True)
class QuerysetDeclaration(AssetDeclaration):
    queryset: QuerySet[Any]
    fields: Sequence[str]
    filters: Sequence[str] | Mapping[str, str]
    order_by: Sequence[str]
    limit: int
    owner_field: str | None
    restrict: Restrict | None

    @property
    def lookups(self) -> Mapping[str, str]:
        """By the name of their parameter."""
        if isinstance(self.filters, Mapping):
            _names([*self.filters, *self.filters.values()], "filters")
            return self.filters
        return {each: each for each in _names(self.filters, "filters")}

    def _check(self) -> None:
        if not _names(self.fields, "fields"):
            raise InvalidInput("List the fields that callers may see.")
        if self.queryset.query.is_sliced or self.queryset.query.combinator:
            raise InvalidInput("A sliced or combined queryset cannot be filtered. For a slice, use limit=.")
        if positive(self.limit, "limit") > settings().assets.max_rows:
            raise InvalidInput(f"limit={self.limit} is over AGENTSPACES['ASSETS']['MAX_ROWS'].")
        if self.restrict is not None and not callable(self.restrict):
            raise InvalidInput("restrict must be a function: (queryset, owner) -> queryset.")
        owned = [] if self.owner_field is None else _names([self.owner_field], "owner_field")
        for path in [*self.fields, *_names(self.order_by, "order_by"), *owned]:
            field_at(self.queryset, path)

    def parameters(self, site: Site) -> list[Parameter]:
        self._check()
        own: dict[str, tuple[Any, Any]] = {
            "limit": (Annotated[int, Field(ge=1, le=self.limit)], self.limit),
            "offset": (Annotated[int, Field(ge=0, le=LAST_OFFSET, description="Rows to skip.")], 0),
        }
        if self.order_by:
            own["order_by"] = (
                Literal[tuple(sign + each for each in self.order_by for sign in ("", "-"))],
                None,
            )
        for name in self.lookups:
            if name in (*own, "order_by", "self") or not name.isidentifier() or keyword.iskeyword(name):
                raise InvalidInput(
                    f"A filter cannot be called {name!r}. Rename it: filters={{name: lookup}}."
                )
        filters = {name: (hint_for(self.queryset, lookup), None) for name, lookup in self.lookups.items()}
        return [
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=hint, default=default)
            for name, (hint, default) in (filters | own).items()
        ]

    def _visible(self, owner: str | None) -> QuerySet[Any]:
        rows = self.queryset.all()
        if self.owner_field:
            if owner is None:
                raise Fail("Its rows belong to users. Fetch it with owner=, or in a task that has an owner.")
            rows = _narrowed(rows, self.owner_field, owner)
        return self.restrict(rows, owner) if self.restrict else rows

    def rows(self, /, *, limit: int, offset: int, order_by: str | None = None, **given: Any) -> Rows:
        rows = self._visible(current_take().owner)
        for name, lookup in self.lookups.items():
            if given[name] is not None:
                rows = _narrowed(rows, lookup, given[name])
        query = rows.query
        own_order = query.order_by or (rows.model._meta.ordering if rows.ordered else ())
        # Pages need a total order. The primary key would undo a grouping, or a DISTINCT.
        ties = self.fields if isinstance(query.group_by, tuple) or query.distinct else ["pk"]
        rows = rows.order_by(*([order_by] if order_by else own_order), *ties)
        found = list(rows.values(*self.fields)[offset : offset + limit + 1])
        return Rows(found[:limit], truncated=len(found) > limit)


def serve_queryset(
    name: str,
    queryset: QuerySet[Any] | Manager[Any] | type[Model],
    *,
    fields: Sequence[str],
    filters: Sequence[str] | Mapping[str, str] = (),
    order_by: Sequence[str] = (),
    limit: int = 100,
    owner_field: str | None = None,
    restrict: Restrict | None = None,
    description: str | None = None,
    freshness: Duration = "1m",
    space: str | None = None,
) -> type:
    """Declares an agent and an asset, both called `name`, and gives the agent's class.

    `filters` are ORM lookups, and `order_by` the fields that callers may sort on. `owner_field` keeps only
    the asking owner's rows; `restrict(queryset, owner)` is for any other rule.
    """
    if isinstance(queryset, type) and issubclass(queryset, Model):
        queryset = queryset._default_manager
    if not isinstance(queryset, QuerySet | Manager):
        raise TypeError(f"serve_queryset takes a queryset, a manager or a model; it got {queryset!r:.80}.")
    about = str(description or f"Rows of {queryset.model._meta.verbose_name_plural}.")
    said = QuerysetDeclaration(
        name=name,
        description=f"{about} Fields: {', '.join(map(str, fields or ()))}.",
        freshness=freshness,
        space=space,
        shared=owner_field is None and restrict is None,
        queryset=queryset.all(),
        fields=fields,
        filters=filters,
        order_by=order_by,
        limit=limit,
        owner_field=owner_field,
        restrict=restrict,
    )

    def rows(self: object, /, **given: Any) -> Rows:
        return said.rows(**given)

    rows.__declared__ = (said,)  # type: ignore[attr-defined]
    # Agents are kept by their class's path. A second of one name must be reported, and not replace the first.
    path = f"serve_queryset({name!r})"
    while f"{__name__}.{path}" in declarations.declared:
        path += " again"
    cls = type(path, (), {"rows": rows, "__module__": __name__})
    return declarations.agent(name=name, description=about)(cls)
