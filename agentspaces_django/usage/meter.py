"""Meters one exchange with a provider, in the process that talks to it. It needs no HTTP library and no take.

    meter = Meter("default", "/chat/completions", body, Attribution(peer, agent, owner, tree, task))
    await meter.reserve(face)               # may wait for RPM and TPM, or raise BudgetExceeded
    try:
        response = await post(meter.body_to_send())
        meter.begin(response.status, response.content_type)
        async for chunk in response:        # decompressed
            forward(meter.feed(chunk))
        forward(meter.rest())
    except asyncio.CancelledError:
        meter.abandon()                     # the provider has the request, so it counts as an estimate
        raise
    finally:
        await meter.settle(face)

Each retry, and each provider that is tried, gets a meter of its own. Settle before the end of the reply is
passed on, so that no one holds an answer that was not counted. A path that is no model call is not metered.
"""

import os
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any

from .. import spans
from ..conf import Provider, settings
from ..exceptions import BudgetExceeded
from ..group import connect, prepare
from ..space.faces import Face
from ..trust.keys import policy_of
from . import log
from .books import Books, Settlement, books_of
from .budgets import Allowance, allowances, billionths
from .prices import Rates, rates_of
from .records import Attribution, Tokens
from .replies import Reply, WithoutUsage
from .requests import Request, is_metered

__all__ = ["Attribution", "Meter", "is_metered"]

# What RPM and TPM count over, in seconds.
MINUTE = 60.0

_NO_LIMITS = Provider()

# The providers and models that have refused a request for usage.
_not_asked: set[tuple[str, str]] = set()


class Meter:
    def __init__(self, provider: str, path: str, body: bytes, who: Attribution) -> None:
        """`provider` is a name in PROVIDERS, and `body` is the request's JSON."""
        self._provider = provider
        self._who = who
        self._body = body
        self._request = Request(path, body) if is_metered(path) else None
        self._conf = settings().providers.get(provider, _NO_LIMITS)
        self._id = os.urandom(log.ID_LENGTH // 2).hex()
        self._books: Books | None = None  # Set while there is something to settle.
        self._rates: Rates | None = None
        self._status: int | None = None
        self._reply: Reply | None = None
        self._span = spans.NO_MODEL_SPAN
        self.asked = False  # `body_to_send` has changed the body.
        self._filter: WithoutUsage | None = None
        self.tokens: Tokens | None = None  # What was recorded, once it is settled.

    async def reserve(self, face: Face, pause: Callable[[float], Awaitable[None]] | None = None) -> None:
        """Makes room for the call. With no budget and no rate limit, it does not touch Redis.

        It waits, through `pause` or else `face.sleep`, for the provider's RPM and TPM and for calls in flight
        that hold the last of a budget, for at most MAX_WAIT. Its BudgetExceeded has `retry_after`: pass that
        on with the message. If it raises, there is nothing to settle.
        """
        if not (request := self._request):
            return
        group = await prepare(face)
        self._keyring, books = group.blocking.keyring, books_of(group)
        policy, self._at = policy_of(self._keyring.trust), time.time()
        self._rates = rates_of(policy, self._provider, request.model)
        limited = self._conf.rpm or self._conf.tpm
        if not limited and not (policy.budgets and allowances(policy, self._who, self._at)):
            self._books = books
            books.open(self._id, self._guess)
            self._span = spans.tracer.model_call(self._provider, request)
            return
        await self._wait_for_room(face, request, books, pause or face.sleep)
        self._books = books
        books.open(self._id, None)
        self._span = spans.tracer.model_call(self._provider, request)

    async def _wait_for_room(
        self, face: Face, request: Request, books: Books, pause: Callable[[float], Awaitable[None]]
    ) -> None:
        deadline, backoff = time.monotonic() + settings().usage.max_wait, 0.01
        while refusal := await self._try(face, request, books):
            why, wait = refusal
            if (left := deadline - time.monotonic()) <= 0:
                raise BudgetExceeded(f"A call of {request.model!r} found no room, as {why}.", max(wait, 1))
            # Room may come sooner than foreseen, when a call uses less than it reserved.
            backoff = min(backoff * 2, 1)
            await pause(min(backoff * random.uniform(0.5, 1), left))

    async def _try(self, face: Face, request: Request, books: Books) -> tuple[str, float] | None:
        """Reserves, or says why it must wait and for how long."""
        store = await connect(face)
        policy, self._at = policy_of(store.keyring.trust), time.time()
        self._rates = rates_of(policy, self._provider, request.model)
        binding = allowances(policy, self._who, self._at)
        least = Tokens(request.generous_input, request.output(1))
        most = Tokens(request.generous_input, request.output(settings().usage.output_reserve))
        budgets = [self._terms(each, request, least, most) for each in binding]
        args: dict[str, Any] = {"process": books.process, "guess": self._guess(), "budgets": budgets}
        if self._conf.rpm or self._conf.tpm:
            args["rate"] = {
                "provider": self._provider,
                "rpm": self._conf.rpm or 0,
                "tpm": self._conf.tpm or 0,
                "tokens": most.input + most.output,
                "window": round(MINUTE * 1000),
            }
        while True:
            try:
                verdict, detail = await store.link.call("usage_reserve", args)
            except BaseException:
                books.settle_soon({"id": self._id})  # It may have been reserved all the same.
                raise
            if verdict != b"unknown":
                break
            budgets[detail]["used"] = str(await binding[detail].used(store))
        if verdict == b"spent":
            raise binding[detail].exceeded(request.model, self._at)
        if verdict == b"held":
            return f"calls in flight hold the rest of the {binding[detail].budget}", 0
        if verdict == b"throttled":
            return f"provider {self._provider!r} is at its RPM or TPM", detail / 1000
        return None

    def _terms(self, allowance: Allowance, request: Request, least: Tokens, most: Tokens) -> dict[str, Any]:
        if allowance.in_money and not self._rates:
            raise BudgetExceeded(
                f"Model {request.model!r} has no price, so it cannot be held to the {allowance.budget}. "
                f"Add one under Prices in the admin, or with `manage.py fleet price`."
            )
        unit = "money" if allowance.in_money else "tokens"
        return {
            "counter": allowance.counter(self._keyring),
            "unit": unit,
            "limit": str(allowance.limit),
            "least": self._amounts(least)[unit],
            "most": self._amounts(most)[unit],
            "life": allowance.life(self._at),
            **({"used": "0"} if allowance.starts_empty else {}),
        }

    def body_to_send(self) -> bytes:
        """The body, changed to ask for usage if it is a stream that would report none.

        `feed` then leaves out the event that this adds. If the provider answers 400 or 422, see `objected`.
        """
        request = self._request
        if not request:
            return self._body
        self.asked = (
            request.streams_without_usage
            and self._conf.stream_usage
            and (self._provider, request.model) not in _not_asked
        )
        return request.asking_for_usage() if self.asked else self._body

    def objected(self, error_body: bytes) -> bool:
        """Whether a refusal is of what `body_to_send` added. A new meter will not add it: send again."""
        if self._request and self.asked and self._status in (400, 422) and b"stream_options" in error_body:
            _not_asked.add((self._provider, self._request.model))
            return True
        return False

    def begin(self, status: int, content_type: str) -> None:
        """The provider has begun to answer. An error status counts for nothing but RPM."""
        self._status, streamed = status, content_type.startswith("text/event-stream")
        if self._request and 200 <= status < 300:
            self._reply = Reply(self._request, streamed)
            self._filter = WithoutUsage() if self.asked and streamed else None

    def feed(self, chunk: bytes) -> bytes:
        """Takes the reply's next bytes, cut anywhere, and gives those to pass on, which may be none."""
        if self._reply:
            self._reply.feed(chunk)
            self._span.feed(chunk)
        return self._filter(chunk) if self._filter else chunk

    def rest(self) -> bytes:
        """What `feed` has held back, at the end of the reply."""
        held, self._filter = self._filter, None
        return held.rest if held else b""

    async def settle(self, face: Face) -> None:
        """Records the call and frees its reservation. Only the first `settle` or `abandon` counts.

        A reply that was cut, or reports no usage, is recorded as an estimate. Without `begin`, the provider
        is taken not to have got the request. A failure of Redis is not raised: the record is sent later.
        """
        books, self._books = self._books, None
        if books:
            await books.settle(face, self._close(self._reply.tokens() if self._reply else None))

    def abandon(self) -> None:
        """Like `settle` for a caller that gives up: it never waits, and the request counts as received."""
        books, self._books = self._books, None
        if books:
            unanswered = self._prompt_only() if self._status is None else None
            books.settle_soon(self._close(self._reply.tokens() if self._reply else unanswered))

    def _close(self, tokens: Tokens | None) -> Settlement:
        self.tokens = tokens
        self._span.end(self._status, tokens)
        return self._settlement(tokens) if tokens else {"id": self._id}

    def _prompt_only(self) -> Tokens:
        assert self._request
        return Tokens(self._request.likely_input, estimated=True)

    def _guess(self) -> Settlement:
        return self._settlement(self._prompt_only())

    def _amounts(self, tokens: Tokens) -> dict[str, str]:
        """As text, since Lua's numbers are floats."""
        money = billionths(self._rates.cost(tokens)) if self._rates else 0
        return {"tokens": str(tokens.input + tokens.output), "money": str(money)}

    def _settlement(self, tokens: Tokens) -> Settlement:
        assert self._request
        names, cost = (self._provider, self._request.model[:200], *self._who), None
        if self._rates:
            cost = self._rates.cost(tokens)
        record = log.seal(self._keyring, self._id, self._at, names, tokens, cost)
        return {"id": self._id, "record": record, **self._amounts(tokens)}
