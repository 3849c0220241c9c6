"""The JSON type of the value that an ORM lookup takes."""

import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from django.conf import settings as django_settings
from django.core.exceptions import FieldError
from django.db import models
from django.utils import timezone
from pydantic import AfterValidator, Field, FiniteFloat

from ..exceptions import InvalidInput

MOST_VALUES = 500

_SEARCHES = {"iexact", "contains", "icontains", "startswith", "istartswith", "endswith", "iendswith"}
# Not regex: a caller could tie up the database with one.
_LOOKUPS = {"exact", "gt", "gte", "lt", "lte", "in", "range", "isnull", *_SEARCHES}


def _in_project_time(moment: datetime.datetime) -> datetime.datetime:
    if timezone.is_aware(moment) == django_settings.USE_TZ:
        return moment
    return timezone.make_aware(moment) if django_settings.USE_TZ else timezone.make_naive(moment)


_Text = Annotated[str, Field(max_length=1000, pattern=r"^[^\u0000]*$")]
_Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]
# Django turns a year into two dates, and then moves those to UTC.
_Year = Annotated[int, Field(gt=datetime.MINYEAR, lt=datetime.MAXYEAR)]

# Subclasses come before their bases.
_TYPES: list[tuple[Any, Any]] = [
    (models.BooleanField, bool),
    (models.IntegerField, _Whole),
    (models.FloatField, FiniteFloat),
    (models.DecimalField, Decimal),
    (models.DateTimeField, Annotated[datetime.datetime, AfterValidator(_in_project_time)]),
    (models.DateField, datetime.date),
    (models.TimeField, datetime.time),
    (models.DurationField, datetime.timedelta),
    (models.UUIDField, UUID),
    (models.CharField | models.TextField | models.GenericIPAddressField | models.FileField, _Text),
]


def field_at(queryset: models.QuerySet[Any], path: str) -> Any:
    """The field that a path ends in, through relations, annotations and transforms."""
    try:
        found: Any = queryset.all().query.resolve_ref(path).output_field
    except FieldError as error:
        raise InvalidInput(f"{path!r} is not a field of {queryset.model._meta.label}: {error}") from None
    while found.is_relation:
        found = found.target_field
    return found.output_field if isinstance(found, models.GeneratedField) else found


def hint_for(queryset: models.QuerySet[Any], lookup: str) -> Any:
    path, _, last = lookup.rpartition("__")
    path, kind = (path, last) if path and last in _LOOKUPS else (lookup, "exact")
    found = field_at(queryset, path)
    if kind == "isnull":
        return bool
    hint = next((hint for cls, hint in _TYPES if isinstance(found, cls)), None)
    if hint is None:
        raise InvalidInput(f"The filter {lookup!r} is on a {type(found).__name__}. Write an @asset for it.")
    if kind in _SEARCHES:
        return _Text
    if hint is _Whole and path.endswith(("__year", "__iso_year")):
        hint = _Year
    options = tuple(value for value, _ in found.flatchoices if type(value) in (str, int))
    if options and len(options) == len(found.flatchoices) and kind in ("exact", "in"):
        hint = Literal[options + ("",) * (found.blank and hint is _Text and "" not in options)]
    if kind == "in":
        return Annotated[list[hint], Field(max_length=MOST_VALUES)]  # type: ignore[valid-type]
    return tuple[hint, hint] if kind == "range" else hint  # type: ignore[valid-type]
