"""Gets one request's reply from the providers, trying each in turn."""

import asyncio
import logging
import time
from contextlib import suppress

from aiohttp import ClientResponse

from .. import signals
from ..conf import extension, settings
from ..exceptions import BudgetExceeded, Misconfigured
from ..runtime.lease import Hold
from ..runtime.take import Take
from ..space.faces import AWAITING
from ..space.payloads import dump, parse
from ..space.store import Store
from ..usage.meter import Attribution, Meter
from . import providers
from .catalog import Upstream
from .chunks import Chunks
from .dialects import Events, check_whole, failure
from .wire import ELSEWHERE, Piece, Refusal, Request, over_budget

logger = logging.getLogger(__name__)

# A provider that has failed is tried after the others for this long.
SHUNNED_FOR = 10.0

_shunned_until: dict[str, float] = {}


class _Objection(Exception):
    """The provider does not know `stream_options`, which the meter added."""


def _is_providers_fault(status: int) -> bool:
    return status >= 500 or status in (401, 402, 408, 429)


class Relay:
    def __init__(self, store: Store, take: Take, request: Request, stream: bool, who: Attribution) -> None:
        self._store, self._take, self._request, self._stream, self._who = store, take, request, stream, who

    async def run(self) -> Piece:
        """The reply. If that is a stream, it has gone ahead in chunks."""
        model, now = self._request.model, time.monotonic()
        try:
            upstreams = extension(settings().model_server.catalog).upstreams(model)
        except Misconfigured as error:
            return Refusal(500, "no_provider", f"On the model server: {error}", note=ELSEWHERE).piece()
        refusal = Refusal(404, "model_not_found", f"The model {model!r} is not served.", note=ELSEWHERE)
        for upstream in sorted(upstreams, key=lambda each: _shunned_until.get(each.provider, 0) > now):
            try:
                with suppress(_Objection):
                    return await self._ask(upstream)
                return await self._ask(upstream)
            except BudgetExceeded as error:
                return over_budget(error).piece()
            except Refusal as said:
                refusal = providers.without_keys(upstream, said)
            if not _is_providers_fault(refusal.status):
                break
            if _shunned_until.get(upstream.provider, 0) < time.monotonic():
                logger.warning(
                    "Provider %r failed: %d %.300r", upstream.provider, refusal.status, str(refusal)
                )
            _shunned_until[upstream.provider], refusal.note = time.monotonic() + SHUNNED_FOR, ELSEWHERE
        return refusal.piece()

    async def _ask(self, upstream: Upstream) -> Piece:
        request, body = self._request, self._request.body
        if upstream.model:
            body = dump(parse(body) | {"model": upstream.model})
        signals.provider_chosen.send(Relay, url=upstream.base_url)
        meter = Meter(upstream.provider, request.path, body, self._who)
        # Every wait here has a timeout of its own.
        with Hold(self._take.lease, float("inf")):
            await meter.reserve(AWAITING)
            try:
                async with (
                    providers.session() as client,
                    await providers.post(client, upstream, request, meter.body_to_send()) as response,
                ):
                    if (
                        self._stream
                        and response.status == 200
                        and response.content_type != "application/json"
                    ):
                        return await self._streamed(upstream, response, meter)
                    return await self._whole(response, meter)
            except providers.BROKEN as error:
                if providers.was_received(error):
                    meter.abandon()
                raise providers.unreachable(upstream, error) from None
            except asyncio.CancelledError:
                meter.abandon()
                raise
            finally:
                await meter.settle(AWAITING)

    async def _whole(self, response: ClientResponse, meter: Meter) -> Piece:
        body, headers = await response.read(), providers.passed_back(response)
        try:
            if response.status != 200:
                raise failure(response.status, body)
            check_whole(self._request.path, body)
            if self._stream:
                raise Refusal(502, "bad_reply", "The provider does not stream. Ask without `stream`.")
        except Refusal as refusal:
            meter.begin(response.status if b'"usage"' in body else refusal.status, "application/json")
            meter.feed(body)
            if meter.objected(body):
                raise _Objection from None
            refusal.headers |= headers
            raise
        meter.begin(200, "application/json")
        return Piece(200, headers | {"content-type": "application/json"}, meter.feed(body))

    async def _streamed(self, upstream: Upstream, response: ClientResponse, meter: Meter) -> Piece:
        events, chunks = Events(), Chunks(self._store, self._take, providers.passed_back(response))
        meter.begin(200, "text/event-stream")
        while not events.over:
            if (due := chunks.due_in()) is not None and due <= 0:
                await chunks.flush()
                continue
            try:
                async with asyncio.timeout(due) as waiting:
                    data = await response.content.readany()
            except providers.BROKEN as error:
                if not waiting.expired():
                    chunks.add(events.feed(meter.rest()) + events.end(providers.unreachable(upstream, error)))
                continue
            chunks.add(events.feed(meter.feed(data)) if data else events.feed(meter.rest()) + events.end())
        if events.failure:
            if not chunks.sent and not chunks.holds_token():
                raise events.failure
            chunks.add(providers.without_keys(upstream, events.failure).event())
        await meter.settle(AWAITING)
        await chunks.flush(last=True)
        return Piece(200, chunks.headers, b"null")
