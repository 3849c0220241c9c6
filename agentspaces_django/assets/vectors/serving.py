"""The agent that serves the vector store as an asset."""

from typing import Annotated

from pydantic import Field

from ...agents.handlers import Site
from ...agents.registry import Agent
from ...conf import settings
from ...exceptions import Fail, InvalidInput
from ...space.faces import BLOCKING, block
from ..declarations import AssetDeclaration
from ..rows import Rows
from .documents import OtherEmbedder, search
from .store import Scalar

NAME = "vector-store"

_WHERE = "Metadata that a document must have. A list means any of its values."


class Librarian:
    def search(
        self,
        query: Annotated[str, Field(min_length=1, description="What to look for, in words.")],
        limit: Annotated[int, Field(ge=1, le=100)] = 5,
        where: Annotated[dict[str, Scalar | list[Scalar]] | None, Field(description=_WHERE)] = None,
    ) -> Rows:
        try:
            return block(search(BLOCKING, query, limit, where))
        except (InvalidInput, OtherEmbedder) as error:
            raise Fail(str(error)) from None


def agent() -> Agent:
    """It is listed like a project's own agents, so that operators can allow it on a surface."""
    conf = settings().vector_store
    said = AssetDeclaration(
        name=conf.asset, description=conf.description, freshness=conf.freshness, space=conf.space, shared=True
    )
    handler = said.handler(Site(Librarian, f"{settings().peer}/{NAME}", "search"))
    return Agent(Librarian, NAME, f"Serves the vector store as the asset {conf.asset}.", [handler])
