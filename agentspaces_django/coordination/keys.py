"""The `key=` of a join, a reducer or a proposal."""

from collections.abc import Sequence
from urllib.parse import quote

from ..exceptions import InvalidInput
from ..space.entries import EntryType
from ..space.filters import Field

KeyFields = str | Sequence[str]


class Key:
    """One field, or several. Values count as text, so 7 in one type and "7" in another are one key."""

    def __init__(self, fields: KeyFields, of: EntryType) -> None:
        names = [fields] if isinstance(fields, str) else fields
        if not (isinstance(names, list | tuple) and names and all(isinstance(each, str) for each in names)):
            raise InvalidInput(f"key={fields!r} must name a field of {of.name}, or be a list of such names.")
        self._type = of.name
        self.name = ",".join(names)
        try:
            self._fields = [Field(each, of.schema) for each in names]
        except ValueError as error:
            raise InvalidInput(f"key={fields!r} cannot apply to {of.name}: {error}") from None

    def of(self, data: object) -> str:
        """The key of an entry's JSON data."""
        values = []
        for field in self._fields:
            value = field.of(data)
            if value is None or value == "" or isinstance(value, list | dict):
                raise InvalidInput(f"This {self._type} has no value in its key field {field.name!r}.")
            values.append(str(value).encode(errors="backslashreplace").decode())
        return values[0] if len(values) == 1 else ":".join(quote(each, safe="") for each in values)
