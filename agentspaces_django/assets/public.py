"""What `fleet` offers of assets."""

from typing import Any

from ..durations import Duration
from ..space.faces import AWAITING, BLOCKING, block
from . import catalog, fetching
from .catalog import Asset
from .rows import Rows
from .vectors.documents import Documents
from .vectors.store import Document

__all__ = [
    "Asset",
    "Document",
    "Rows",
    "aassets",
    "afetch",
    "ainvalidate",
    "assets",
    "documents",
    "fetch",
    "invalidate",
]

documents = Documents()


def fetch(asset: str, /, *, owner: Any = None, timeout: Duration | None = None, **parameters: Any) -> Rows:
    """The rows that an asset gives for these parameters. `owner` defaults to the running task's."""
    return block(fetching.fetch(BLOCKING, asset, parameters, owner=owner, timeout=timeout))


async def afetch(
    asset: str, /, *, owner: Any = None, timeout: Duration | None = None, **parameters: Any
) -> Rows:
    return await fetching.fetch(AWAITING, asset, parameters, owner=owner, timeout=timeout)


def assets() -> list[Asset]:
    """The assets that can be fetched now."""
    return block(catalog.assets(BLOCKING, fresh=True))


async def aassets() -> list[Asset]:
    return await catalog.assets(AWAITING, fresh=True)


def invalidate(asset: str) -> None:
    """Makes an asset's answers stale, for every owner."""
    block(fetching.invalidate(BLOCKING, asset))


async def ainvalidate(asset: str) -> None:
    await fetching.invalidate(AWAITING, asset)
