"""A Django form made from a handler's JSON Schema."""

import json
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from django import forms

from ...agents.cards import Skill
from ...exceptions import InvalidInput
from ...space.filters import Schema
from . import display

MOST_FIELDS, MOST_CHOICES = 100, 500
_PREFIX = "input."
_WHOLE = "input"


def _resolved(schema: object, root: Schema) -> tuple[Schema, bool]:
    """The schema behind references and `X | None`, and whether it allows null."""
    found, nullable = dict(schema) if isinstance(schema, dict) else {}, False
    for _ in range(10):  # References may run in a circle.
        options = found.get("anyOf", [])
        if "$ref" in found:
            inner = root.get("$defs", {}).get(found.pop("$ref").rpartition("/")[2], {})
            inner = {name: value for name, value in inner.items() if name != "title"}
        elif len(options) == 2 and {"type": "null"} in options:
            inner, nullable = found.pop("anyOf")[options[0] == {"type": "null"}], True
        elif [each.get("type") for each in options if each != {"type": "null"}] == ["number", "string"]:
            # A Decimal, whose digits only text keeps.
            return found | {"type": "string", "format": "decimal"}, nullable or len(options) == 3
        else:
            break
        found = inner | found if isinstance(inner, dict) else found
    return found, nullable


class _Json(forms.CharField):
    """Django's JSONField takes `[]` and `{}` for no value."""

    widget = forms.Textarea(attrs={"rows": 4, "class": "json", "spellcheck": "false"})

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return None
        try:
            return [json.loads(text, parse_constant=int)]
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"This is not JSON: {error}.") from None


class _Choice(forms.ChoiceField):
    def __init__(self, values: Sequence[Any], **options: Any) -> None:
        self.values = {json.dumps(each): each for each in values}
        labels = {"true": "Yes", "false": "No"}
        choices = [(key, labels.get(key) or display.clip(each, 200)) for key, each in self.values.items()]
        super().__init__(choices=[("", "---------"), *choices], **options)

    def clean(self, value: Any) -> Any:
        return [self.values[key]] if (key := super().clean(value)) else None


def _field(schema: Schema, nullable: bool, **options: Any) -> forms.Field:
    kind, default, shape = schema.get("type"), schema.get("default"), schema.get("format")
    values = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    if kind == "boolean" and not nullable:
        options["required"] = False
        return forms.BooleanField(initial=default is True, **options)
    if kind == "boolean" or 0 < len(values) <= MOST_CHOICES:
        return _Choice(values or [True, False], initial=json.dumps(default), **options)
    if kind in ("integer", "number"):
        number = forms.IntegerField if kind == "integer" else forms.FloatField
        return number(initial=default, **options)
    if kind != "string":
        return _Json(initial=None if default is None else json.dumps(default, indent=2), **options)
    options["initial"] = None if default is None else display.clip(default, 10**6)
    if shape == "date":
        return forms.DateField(widget=forms.DateInput({"type": "date"}), **options)
    if shape == "date-time":
        # A browser's control holds no offset. Left empty, the field gets its exact default.
        widget = forms.DateTimeInput({"type": "datetime-local", "step": 1})
        del options["initial"]
        return forms.DateTimeField(widget=widget, **options)
    short = shape or "pattern" in schema or schema.get("maxLength", 1000) <= 200
    return forms.CharField(widget=None if short else forms.Textarea({"rows": 2}), strip=False, **options)


class SchemaForm(forms.Form):
    """Once it is valid, `entry` is the input as plain data."""

    def __init__(self, skill: Skill, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self._skill, root = skill, skill.input_schema
        self._nulls: set[str] = set()  # Left empty, these are null, and the others are left out.
        self.entry: Any = None
        schema, _ = _resolved(root, root)
        properties = schema.get("properties")
        if not isinstance(properties, dict) or len(properties) > MOST_FIELDS:
            self.fields[_WHOLE] = _Json(label="Input")
            return
        for name, declared in properties.items():
            resolved, nullable = _resolved(declared, root)
            required = name in schema.get("required", ())
            self.fields[_PREFIX + name] = field = _field(
                resolved,
                nullable,
                required=required and not nullable,
                label=display.clip(resolved.get("title") or name.replace("_", " ").capitalize(), 200),
                help_text=display.clip(resolved.get("description", ""), 1000),
            )
            if nullable and (required or field.initial not in (None, "null")):
                self._nulls.add(name)

    def clean(self) -> None:
        entry: Any = {}
        for key, value in self.cleaned_data.items():
            name = key.removeprefix(_PREFIX)
            if value is None or value == "":
                entry |= {name: None} if name in self._nulls else {}
            elif isinstance(value, list):  # Wrapped, so that null differs from nothing.
                entry[name] = value[0]
            elif isinstance(value, str):
                entry[name] = value.replace("\r\n", "\n")  # Browsers send every line break so.
            elif isinstance(value, datetime) and not value.tzinfo:  # USE_TZ is off.
                entry[name] = value.astimezone().isoformat()
            else:
                entry[name] = value.isoformat() if isinstance(value, date) else value
        self.entry = entry.get(_WHOLE) if _WHOLE in self.fields else entry
        self._check_schema()

    def _check_schema(self) -> None:
        unreadable = set(self.errors)
        try:
            errors = self._skill.problems(self.entry)
        except InvalidInput as broken:
            raise forms.ValidationError(str(broken)) from None
        for error in errors[:MOST_FIELDS]:
            while error.context and error.validator == "anyOf":  # Say what is wrong with the X of X | None.
                error = max(error.context, key=lambda each: (len(each.path), each.validator != "type"))
            path = list(map(str, error.absolute_path))
            key = _WHOLE if _WHOLE in self.fields else _PREFIX + path.pop(0) if path else None
            if key not in unreadable and (key or not unreadable):
                message = f"{'.'.join(path)}: {error.message[-300:]}" if path else error.message[-300:]
                self.add_error(key if key in self.fields else None, display.clip(message))
