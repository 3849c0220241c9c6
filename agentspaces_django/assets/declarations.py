"""`@asset`, and the handler that answers its queries."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypedDict, TypeVar, Unpack, overload

from pydantic import ValidationError

from ..agents import declarations
from ..agents.declarations import Declaration, declare
from ..agents.handlers import Handler, Site
from ..conf import check_space, settings
from ..durations import Duration, seconds
from ..exceptions import Fail, InvalidInput, LeaseLost, RedisUnavailable, Retry, Undecided
from ..runtime.attempt import Attempt
from ..space.entries import EntryType, describe
from ..space.filters import Filter
from ..space.lanes import Lane
from ..space.names import check_name
from ..space.payloads import dump
from ..space.takes import Outcome
from ..space.verdicts import UnknownContentKey
from ..tools.functions import Signature
from .rows import Rows, encode_rows

logger = logging.getLogger(__name__)

Method = TypeVar("Method", bound=Callable[..., Any])

KIND = "asset"
RESERVED = ("owner", "timeout")  # They are options of fleet.fetch.
LONGEST_NAME = 100


def fingerprint(asset: str, owner: str | None, parameters: bytes) -> str:
    """Which query an answer is to. It is signed with the rows, as Redis's word for it is not enough."""
    return sha256(dump([asset, owner]) + parameters).hexdigest()


class QueryType(EntryType):
    """The entry type of one asset's queries, whose fields are a method's parameters."""

    def __init__(self, asset: str, signature: Signature) -> None:
        self.cls, self.name, self.schema = QueryType, f"asset.{asset}", signature.schema


@dataclass(frozen=True, eq=False, kw_only=True)
class AssetHandler(Handler):
    signature: Signature

    async def handle(self, attempt: Attempt) -> Outcome:
        name, parameters = self.about["name"], attempt.payload()
        try:
            args, kwargs = self.signature.bind(parameters)
        except ValidationError as error:
            raise Fail(f"The parameters are not valid: {describe(error)}") from None
        try:
            returned = await attempt.call(*args, **kwargs)
            rows = await encode_rows(attempt.face, returned)
        except (Fail, Retry, LeaseLost, RedisUnavailable, Undecided, UnknownContentKey):
            raise
        except Exception as error:
            # Callers are waiting, and the next of them asks afresh. The message may hold anything.
            logger.exception("The source of asset %r raised", name)
            raise Fail(f"Its source raised {type(error).__name__}.") from error
        about = [
            fingerprint(name, attempt.take.owner, parameters),
            isinstance(returned, Rows) and returned.truncated,
        ]
        completion = attempt.complete(None)
        completion.outputs[0].payload = b'{"query":%s,"truncated":%s,"rows":%s}' % (*map(dump, about), rows)
        return completion


@dataclass(frozen=True, kw_only=True)
class AssetDeclaration(Declaration):
    name: str | None = None
    freshness: Duration = "5m"
    shared: bool = False
    lease: Duration = "2m"
    result_space: str | None = None

    def parameters(self, site: Site) -> list[inspect.Parameter]:
        return site.parameters

    def handler(self, site: Site) -> Handler:
        name = check_name(self.name or site.name, "asset")
        if len(name) > LONGEST_NAME:
            raise InvalidInput(f"The name of an asset has at most {LONGEST_NAME} characters.")
        if self.tags or self.where or self.result_space or self.own_output:
            raise InvalidInput("An asset answers only its callers: it has no tags, where or result_space.")
        if not isinstance(self.shared, bool):
            raise InvalidInput(f"shared={self.shared!r} must be True or False.")
        parameters = self.parameters(site)
        for each in parameters:
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise InvalidInput(f"An asset names each of its parameters, so it cannot take {each}.")
            if each.name in RESERVED:
                raise InvalidInput(
                    f"Rename the parameter {each.name!r}, which is an option of fleet.fetch. "
                    f"The asking owner is current_take().owner."
                )
        if twin := next((each for each in _serving(name) if each != (site.cls, site.name)), None):
            raise InvalidInput(f"{twin[0].__name__}.{twin[1]} also serves asset {name!r}. Rename one.")
        store = settings().vector_store
        if store.enabled and name == store.asset and hasattr(site.cls, "__agent__"):
            raise InvalidInput(f"The vector store also serves asset {name!r}. Rename one.")
        signature = Signature(site.method, parameters, f"asset {name!r}")
        query = QueryType(name, signature)
        space = check_space(self.space or settings().discovery_tools.data_space)
        lane = Lane(space, query.name, Filter(query.schema, None, None), site.agent, site.name, KIND)
        about = {
            "name": name,
            "freshness": seconds(self.freshness, "freshness", allow_zero=True),
            "shared": self.shared,
        }
        return site.build(AssetHandler, self, query, lane, outputs=(), about=about, signature=signature)


def _serving(name: str) -> list[tuple[type, str]]:
    return [
        (agent.cls, method)
        for agent in declarations.declared.values()
        for method in dir(agent.cls)
        for said in getattr(getattr(agent.cls, method, None), "__declared__", ())
        if isinstance(said, AssetDeclaration) and (said.name or method) == name
    ]


class AssetOptions(TypedDict, total=False):
    shared: bool  # Every owner gets the same answer, so the source is not told who asks.
    space: str | None  # By default, DISCOVERY_TOOLS.DATA_SPACE.
    lease: Duration
    attempts: int
    concurrency: int | None


@overload
def asset(method: Method, /) -> Method: ...
@overload
def asset(
    name: str | None = None,
    description: str | None = None,
    freshness: Duration = "5m",
    **options: Unpack[AssetOptions],
) -> Callable[[Method], Method]: ...
def asset(
    name: Any = None,
    description: str | None = None,
    freshness: Duration = "5m",
    **options: Unpack[AssetOptions],
) -> Any:
    """Makes a method a data asset: `fleet.fetch(name, **parameters)` gives the rows that it returns.

    `name` defaults to the method's, and `description` to its docstring. Identical queries by one owner
    run once within `freshness`, fleet-wide.
    """
    if callable(name) or isinstance(name, staticmethod | classmethod):
        return declare("asset", AssetDeclaration, name, {})
    said = {"name": name, "description": description, "freshness": freshness, **options}
    return declare("asset", AssetDeclaration, None, said)
