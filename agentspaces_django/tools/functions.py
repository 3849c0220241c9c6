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
from ..space.entries import describe, encode_value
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
        self._parameters = [
            each
            for each in inspect.signature(function).parameters.values()
            if each.name not in bound and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        try:
            hints = _hints(inner, self._parameters)
            said = tuple((p.name, hints.get(p.name, Any), _Default(p.default)) for p in self._parameters)
            try:
                self._model, self.parameters = _arguments(said)
            except TypeError:  # A hint that cannot be hashed.
                self._model, self.parameters = _arguments.__wrapped__(said)
        except (NameError, PydanticUserError) as error:
            raise InvalidInput(
                f"The parameters of tool {self.name} cannot be given as JSON: {error}"
            ) from None

    def identify(self, identity: Identity) -> Any:
        return identity.of_tool(self._function)

    async def run(self, face: Face, arguments: dict[str, Any]) -> str:
        try:
            parsed = self._model.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise ToolError(f"The arguments of {self.name} are not valid: {describe(error)}") from None
        values = list(zip(self._parameters, vars(parsed).values(), strict=True))
        call = partial(
            self._function,
            *(value for each, value in values if each.kind is each.POSITIONAL_ONLY),
            **{each.name: value for each, value in values if each.kind is not each.POSITIONAL_ONLY},
        )
        result = await invoke(face, call)
        if isinstance(result, str | Promise):
            return str(result).encode(errors="replace").decode()
        try:
            return encode_value(result, f"The result of tool {self.name}").decode()
        except InvalidInput as error:
            # Told of it, the model would call the tool again, and it has had its effect.
            raise Fail(str(error)) from None
