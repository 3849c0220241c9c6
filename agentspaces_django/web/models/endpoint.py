"""What `/agentspaces/v1/` does, whichever way the request came in."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ...conf import settings
from ...exceptions import AwaitingApproval, BudgetExceeded, NotPermitted, NotSent, StreamRestarted, Undecided
from ...group import prepare
from ...models import Surface
from ...serving.calls import Call, HungUp
from ...serving.offers import listing, served
from ...serving.wire import Piece, Refusal, over_budget, read_request
from ...space.faces import Face
from ...space.payloads import dump
from .. import access

logger = logging.getLogger(__name__)

HEADERS = {"cache-control": "private, no-store, no-transform", "x-content-type-options": "nosniff"}
STREAM_HEADERS = {"x-accel-buffering": "no"}

# Other headers could choose a provider's account, route or region, which is not for outside callers to do.
_PASSED_ON = ("openai-beta",)


class Exchange:
    """One request. Its methods give every failure as a reply in OpenAI's form."""

    def __init__(self, face: Face, method: str, path: str, headers: Mapping[str, str]) -> None:
        self._face, self._method, self._path, self._headers = face, method, path.rstrip("/"), headers
        self._owner = ""
        self._call: Call | None = None
        self._hung_up = False

    async def admit(self) -> Piece | None:
        """A refusal, unless the caller may send a body."""
        try:
            if user := await access.token_holder(self._headers, self._face):
                self._owner = str(user.pk)
                return None
        except Exception as error:
            return refusal_of(error).piece()
        refusal = Refusal(401, "invalid_api_key", "Give a valid token as the API key, or as a bearer token.")
        refusal.headers["www-authenticate"] = "Bearer"
        return refusal.piece()

    async def begin(self, body: bytes) -> Piece:
        try:
            return await self._begin(body)
        except Exception as error:
            return refusal_of(error).piece()

    async def more(self) -> Piece:
        assert self._call
        try:
            return await _next(self._call)
        except Exception as error:
            return Piece(200, {}, refusal_of(error).event())

    def hang_up(self) -> None:
        """Stops the provider, unless it has finished. Safe from any thread."""
        self._hung_up = True
        if self._call:
            self._call.hang_up()

    async def _begin(self, body: bytes) -> Piece:
        store = (await prepare(self._face)).store(self._face)
        listed: Callable[[str], bool] = partial(store.keyring.trust.rules.lists, Surface.MODELS)
        if self._method == "GET" and f"{self._path}/".startswith("/models/"):
            return await listing(self._face, self._path, listed)
        request, said = read_request(self._method, self._path, body)
        for model in _models_in(said):
            if not (isinstance(model, str) and listed(model)):
                names = ", ".join((await served(store, listed))[:50]) or "none"
                message = (
                    f"The model {model!r:.100} is not on the allowlist `models`. Served models: {names}."
                )
                raise Refusal(404, "model_not_found", message)
        # A provider's parser might keep the first of two keys named `model`, where this one kept the last.
        if body.count(b'"model"') > 1 or b"\\u006" in body:
            request.body = dump(said)
        request.owner = self._owner
        request.headers = {name: self._headers[name] for name in _PASSED_ON if name in self._headers}
        self._call = Call(self._face, request, settings().model_client.timeout, listed)
        if self._hung_up:
            raise HungUp
        return await _next(self._call)


async def _next(call: Call) -> Piece:
    piece = await call.next()
    piece.raise_for_budget()
    return piece


def _models_in(said: dict[str, Any]) -> list[Any]:
    """Some providers ignore the case of keys, and gateways take a list of models to fall back on."""
    named = [value for name, value in said.items() if name.casefold() in ("model", "models", "fallbacks")]
    return [model for each in named if each for model in (each if isinstance(each, list) else [each])]


def refusal_of(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case BudgetExceeded():  # Its own words give the size of a budget, which may be the group's.
            why = "A budget or a rate limit has no room for this call."
            if error.retry_after is None:
                why = "This model has no price yet, so a budget in money refuses it."
            return over_budget(BudgetExceeded(why, error.retry_after))
        case TimeoutError():
            return Refusal(504, "timeout", "The model did not answer in time.", retry=None)
        case StreamRestarted():
            return Refusal(
                502, "stream_restarted", "The model's server stopped before the reply was finished."
            )
        case HungUp():
            return Refusal(499, "cancelled", "The client has gone.")
        case NotSent() | Undecided() | AwaitingApproval():
            logger.warning("A model request was refused: %s", error)
            return Refusal(503, "unavailable", "The fleet is unavailable. Try again.", retry=None)
        case NotPermitted():
            return Refusal(403, "not_permitted", "This server may not send requests to the model service.")
    logger.error("A model request failed", exc_info=error)
    return Refusal(500, "server_error", "The request failed. The server's log says why.", retry=None)
