"""The tools that show a model the fleet's assets, and fetch from them."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field

from ..assets import catalog, fetching
from ..assets.catalog import Asset
from ..conf import settings
from ..embedding.configured import check_question
from ..exceptions import InvalidInput, NotPermitted, TaskError, ToolError, choices
from ..space.faces import Face
from ..tools.built_in import Arguments, BuiltInTool
from ..tools.printable import printable, printable_schema
from ..tools.selection import offered
from .results import capped


async def _assets(face: Face, surface: str) -> tuple[Asset, ...]:
    return tuple(each for each in await catalog.assets(face, surface) if offered(each.card, each.skill))


class _Listing(Arguments):
    question: Annotated[str, Field(description="What data you need. Leave it out to list every asset.")] = ""


class ListAssets(BuiltInTool[_Listing]):
    name = "list_fleet_assets"
    description = "Lists the fleet's data assets, each with a description and a schema of its parameters."
    arguments = _Listing

    def __init__(self, surface: str) -> None:
        self._surface = surface

    async def answer(self, face: Face, asked: _Listing) -> str:
        assets = await _assets(face, self._surface)
        if not asked.question.strip():
            return capped("assets", _shown(assets), len(assets), "Give a question to find others.")
        from .index import ranked

        best = [each for each, _ in await ranked(face, self._surface, assets, check_question(asked.question))]
        # One that shares no word with the question may still be the one that is meant.
        return capped("assets", _shown(dict.fromkeys([*best, *assets])), len(assets), "These fit best.")


def _shown(assets: Iterable[Asset]) -> Iterable[dict[str, Any]]:
    for each in assets:
        description, parameters = printable(each.description), printable_schema(each.parameters)
        yield {"asset": each.name, "description": description, "parameters": parameters}


class _Query(Arguments):
    asset: Annotated[str, Field(description="The asset's name.")]
    parameters: Annotated[dict[str, Any], Field(description="As the asset's schema describes them.")] = {}


class FetchData(BuiltInTool[_Query]):
    name = "fetch_fleet_data"
    description = "Fetches rows from one of the fleet's data assets."
    arguments = _Query

    def __init__(self, surface: str, owner: str | None) -> None:
        self._surface, self._owner = surface, owner

    async def answer(self, face: Face, asked: _Query) -> str:
        await self._check_name(face, asked.asset)
        timeout = settings().discovery_tools.timeout
        try:
            rows = await fetching.fetch(
                face, asked.asset, asked.parameters, owner=self._owner, timeout=timeout, surface=self._surface
            )
        except (TaskError, NotPermitted) as error:
            raise ToolError(str(error)) from None
        return capped("rows", rows, len(rows), "Narrow the query for the rest.", more=rows.truncated)

    async def _check_name(self, face: Face, name: str) -> None:
        """An asset that is withheld is refused in the same words as one that does not exist."""
        try:
            asset = await catalog.find(face, name, self._surface)
            if offered(asset.card, asset.skill):
                return
        except InvalidInput:
            pass
        names = [each.name for each in await _assets(face, self._surface)]
        raise ToolError(f"There is no asset {name!r:.200}. {choices(name[:200], names)}")
