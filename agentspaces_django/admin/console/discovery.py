"""The panel that shows which embedders the fleet searches with."""

from typing import Any

from ...discovery.adverts import adverts
from ...embedding import embedder
from ...group import connect
from ...space.faces import BLOCKING, block
from . import live
from .figures import age
from .panels import panel
from .reading import Reading, read


@panel("discovery", "Discovery", order=95)
def discovery(user: Any) -> str:
    reading = read()
    if not isinstance(reading, Reading):
        return ""
    if "discovery" not in reading.drawn:
        identity, found = embedder().identity, block(adverts(block(connect(BLOCKING))))
        context = {
            "identity": identity,
            "adverts": [each._asdict() | {"age": age(each.age)} for each in found],
            "mismatch": any(each.identity != identity for each in found),
        }
        reading.drawn["discovery"] = live.html("admin/agentspaces_django/console/discovery.html", context)
    return reading.drawn["discovery"]
