"""Typed functions as tools."""

import inspect
import typing
from collections.abc import Callable
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Annotated, Any

from django.utils.functional import Promise
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from ..exceptions import Fail, InvalidInput, ToolError
from ..journal.identity import Identity
from ..runtime.invoking import invoke
from ..space.entries import describe, describe_hint, encode_value
from ..space.faces import Face
from ..space.filters import Schema
from .tool import LEGAL_NAME, Tool


@lru_cache(maxsize=1024)
def _arguments(parameters: tuple[tuple[str, Any, Any], ...]) -> tuple[type[BaseModel], Schema]:
    # Fields go by alias, so that a parameter may be called `json`, `schema` or `_id`.
    fields: dict[str, Any] = {
        f"p{index}": (Annotated[hint, Field(alias=name)], default.value)
        for index, (name, hint, default) in enumerate(parameters)
    }
    model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
    schema = model.model_json_schema()
    del schema["title"]
    return model, schema


class _Default:
    """A default value as a cache key. It may be unhashable, and 1 is not True."""

    def __init__(self, value: object) -> None:
        self.value = ... if value is inspect.Parameter.empty else value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Default) and other.value is self.value


def _hints(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Of these parameters only. The others, and the result, may name types imported under TYPE_CHECKING."""
    said = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    return typing.get_type_hints(SimpleNamespace(__annotations__=said), namespace, include_extras=True)


class Signature:
    """Some of a function's parameters, as one JSON object."""

    def __init__(self, function: Callable[..., Any], parameters: list[inspect.Parameter], whose: str) -> None:
        self._parameters = parameters
        try:
            hints = _hints(function, parameters)
            said = tuple((p.name, hints.get(p.name, Any), _Default(p.default)) for p in parameters)
            try:
                self.model, self.schema = _arguments(said)
            except TypeError:  # A hint that cannot be hashed.
                self.model, self.schema = _arguments.__wrapped__(said)
        except (NameError, PydanticUserError) as error:
            raise InvalidInput(
                f"The parameters of {whose} cannot be given as JSON: {describe_hint(error)}"
            ) from None

    def bind(self, arguments: bytes) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments in this JSON. Raises pydantic's ValidationError."""
        parsed = self.model.model_validate_json(arguments)
        values = list(zip(self._parameters, vars(parsed).values(), strict=True))
        return (
            [value for each, value in values if each.kind is each.POSITIONAL_ONLY],
            {each.name: value for each, value in values if each.kind is not each.POSITIONAL_ONLY},
        )


class FunctionTool(Tool):
    """The arguments that a `functools.partial` binds are hidden from the model, which cannot change them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        inner = function.func if isinstance(function, partial) else function
        bound = function.keywords if isinstance(function, partial) else {}
        self.name = getattr(inner, "__name__", "")
        if not inspect.isroutine(inner) and not hasattr(inner, "__wrapped__"):
            raise InvalidInput(
                f"{function!r:.80} is not a tool. Give a function, or a set such as fleet.tools()."
            )
        if not LEGAL_NAME.fullmatch(self.name):
            raise InvalidInput(
                f"{self.name!r} cannot name a tool. Use up to 64 ASCII letters, digits, _ and -."
            )
        self.description = inspect.getdoc(inner) or ""
        self._function = function
        offered = [
            each
            for each in inspect.signature(function).parameters.values()
            if each.name not in bound and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        self._signature = Signature(inner, offered, f"tool {self.name}")
        self.parameters = self._signature.schema

    def identify(self, identity: Identity) -> Any:
        return identity.of_tool(self._function)

    async def run(self, face: Face, arguments: dict[str, Any]) -> str:
        try:
            args, kwargs = self._signature.bind(to_json(arguments))
        except ValidationError as error:
            raise ToolError(f"The arguments of {self.name} are not valid: {describe(error)}") from None
        result = await invoke(face, partial(self._function, *args, **kwargs))
        if isinstance(result, str | Promise):
            return str(result).encode(errors="replace").decode()
        try:
            return encode_value(result, f"The result of tool {self.name}").decode()
        except InvalidInput as error:
            # Told of it, the model would call the tool again, and it has had its effect.
            raise Fail(str(error)) from None
