"""The panel of data assets."""

from typing import Any

from ...assets import catalog
from ...assets.catalog import Asset
from ...group import prepare
from ...models import Surface
from ...space.faces import BLOCKING, block
from . import live
from .overview import MOST_ROWS
from .panels import panel
from .reading import Reading, read


def _draw() -> str:
    group = block(prepare(BLOCKING))
    view, rules = block(group.directory.view(group.blocking)), group.blocking.keyring.trust.rules
    every = [each for offers in catalog.offered(view.known).values() for each in offers]

    def row(asset: Asset) -> dict[str, Any]:
        required = asset.parameters.get("required", ())
        return {
            "asset": asset,
            "parameters": [(name, name in required) for name in asset.parameters.get("properties", ())],
            "live": asset.agent in view.live.by_agent,
            "refusal": block(catalog.refusal(group.blocking, asset)),
            "surfaces": [each for each in (Surface.TOOLS, Surface.MCP) if rules.lists(each, asset.agent)],
        }

    context = {"assets": list(map(row, every[:MOST_ROWS])), "hidden": len(every[MOST_ROWS:])}
    return live.html("admin/agentspaces_django/console/assets.html", context)


@panel("assets", "Assets", order=35)
def assets(user: Any) -> str:
    if not isinstance(reading := read(), Reading):
        return ""
    if "assets" not in reading.drawn:
        reading.drawn["assets"] = _draw()
    return reading.drawn["assets"]
