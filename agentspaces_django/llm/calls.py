"""A model call, as the three signals tell of it, and the receivers that renew the lease and log the call."""

import json
import re
import time
from functools import cached_property
from typing import Any

import httpx2

from .. import signals
from ..conf import settings
from ..runtime.lease import Hold
from ..runtime.take import Take, running
from .throttling import retry_after

# How long a silent call keeps a lease alive when its client has no timeout.
LONGEST_SILENCE = 600.0

# The longest that the SDK sleeps before a retry: of its own accord, and when the provider asks.
_SDK_BACKOFF, _SDK_RETRY_AFTER = 8.0, 120.0

# Parsing a long prompt only to name its model would cost milliseconds. Inside text, the quotes are escaped.
_MODEL = re.compile(rb'"model": ?"([^"]{1,200})"')


def is_json(request: httpx2.Request) -> bool:
    return bool(request.headers.get("content-type", "").startswith("application/json"))


class ModelCall:
    """One HTTP exchange with a provider. Each retry by the SDK is another."""

    def __init__(self, provider: str, request: httpx2.Request) -> None:
        self.provider = provider
        self.request = request
        self.take: Take | None = running.get()
        self.status: int | None = None
        self.headers = httpx2.Headers()  # Of the response.
        self.error: BaseException | None = None
        self.duration: float | None = None
        self.metered = True  # The pytest plugin unsets it where the database is out of bounds.
        self.hold: Hold | None = None
        self._started = time.monotonic()

    @cached_property
    def body(self) -> dict[str, Any]:
        """The request's JSON, or {} if it has none."""
        return dict(json.loads(self.request.content or b"{}")) if is_json(self.request) else {}

    @property
    def model(self) -> str | None:
        return self.body.get("model")

    def start(self) -> None:
        signals.model_call_started.send(ModelCall, call=self)

    def progress(self) -> None:
        signals.model_call_progressed.send(ModelCall, call=self)

    def finish(self, error: BaseException | None = None) -> None:
        if self.duration is None:
            self.duration, self.error = time.monotonic() - self._started, error
            signals.model_call_finished.send_robust(ModelCall, call=self)


def _hold_lease(call: ModelCall, **kwargs: Any) -> None:
    if call.take:
        call.take.check()  # A former holder pays for no more calls.
        if settings().take_lease.enabled:
            timeout = call.request.extensions.get("timeout", {}).get("read")
            call.hold = Hold(call.take.lease, timeout or LONGEST_SILENCE)


def _renew_lease(call: ModelCall, **kwargs: Any) -> None:
    if call.take:
        call.take.check()
    if call.hold:
        call.hold.progress()


def _end_hold(call: ModelCall, **kwargs: Any) -> None:
    if call.take and call.hold:
        call.hold.end()
        if pause := _pause_before_retry(call):
            Hold(call.take.lease, pause)  # Nothing tells of the pause's end, so this one runs out.


def _pause_before_retry(call: ModelCall) -> float:
    status = call.status or 0
    if isinstance(call.error, httpx2.TransportError) or status in (408, 409) or status >= 500:
        return min(retry_after(call.headers) or _SDK_BACKOFF, _SDK_RETRY_AFTER)
    return 0


def _trace(call: ModelCall, **kwargs: Any) -> None:
    if call.take:
        named = is_json(call.request) and _MODEL.search(call.request.content)
        call.take.trace(
            "model",
            named[1].decode(errors="replace") if named else call.request.url.path,
            provider=call.provider,
            status=call.status,
            duration=call.duration,
            error=call.error and type(call.error).__name__,
        )


signals.model_call_started.connect(_hold_lease)
signals.model_call_progressed.connect(_renew_lease)
signals.model_call_finished.connect(_end_hold)
signals.model_call_finished.connect(_trace)
