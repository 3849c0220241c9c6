"""Tools whose arguments are a pydantic model."""

from abc import abstractmethod
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ..exceptions import ToolError
from ..space.entries import describe
from ..space.faces import Face
from ..space.filters import Schema
from .tool import Tool


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


A = TypeVar("A", bound=Arguments)


@cache
def _schema(arguments: type[Arguments]) -> Schema:
    schema = arguments.model_json_schema()
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


class BuiltInTool(Tool, Generic[A]):
    arguments: type[A]

    @property
    def parameters(self) -> Schema:  # type: ignore[override]
        return _schema(self.arguments)

    async def run(self, face: Face, arguments: dict[str, Any]) -> str:
        try:
            # Models often give null for an argument that they mean to leave out.
            asked = self.arguments.model_validate({k: v for k, v in arguments.items() if v is not None})
        except ValidationError as error:
            raise ToolError(f"The arguments of {self.name} are not valid: {describe(error)}") from None
        return await self.answer(face, asked)

    @abstractmethod
    async def answer(self, face: Face, asked: A) -> str: ...
