"""What a provider's 429 leads to. Exactly one layer retries it.

Outside a handler that is the SDK. Inside one it is the transport, which waits while the take keeps its lease.
If it gives up, the task fails for good, so neither the SDK's retries nor the handler's attempts start over.
"""

import math
import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
import openai

from ..exceptions import Fail
from ..runtime import database
from ..runtime.lease import Hold
from ..runtime.take import Take, running
from ..space.faces import Face

# The longest that one request of a handler spends waiting out 429s.
PATIENCE = 600.0
LONGEST_BACKOFF = 30.0


class Throttled(openai.RateLimitError, Fail):
    """A 429 that waiting will not mend. Unless the handler catches it, it fails the task at once."""

    def __init__(self, reason: str, response: httpx2.Response) -> None:
        error = _error(response)
        openai.RateLimitError.__init__(
            self, f"{reason} It said: {error.get('message')}", response=response, body=error
        )
        self.reason = reason  # The task's owner sees this, and the provider's words may name an account.


def _error(response: httpx2.Response) -> dict[str, Any]:
    with suppress(ValueError, TypeError, KeyError):
        if isinstance(error := response.json()["error"], dict):
            return error
    return {"message": response.text[:300]}


def retry_after(headers: httpx2.Headers) -> float | None:
    """The seconds that a response asks the client to wait, if it names any."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 < (delay := float(headers[name]) / per_second) < math.inf:
                return delay
    with suppress(KeyError, ValueError, OverflowError):
        if (delay := parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()) > 0:
            return delay
    return None


class Throttle:
    """The 429s of one request."""

    def __init__(self, provider: str, request: httpx2.Request, retries: bool) -> None:
        self._provider = provider
        # An upload may be impossible to send twice. The SDK knows which are.
        self._take = running.get() if retries and isinstance(request.stream, httpx2.ByteStream) else None
        self._backoff = 0.5
        self._waited = 0.0

    async def wait_out(self, face: Face, response: httpx2.Response) -> bool:
        """Whether to send the request again now. If not, `response`, already read, goes to the SDK."""
        error = _error(response)
        no_quota = "insufficient_quota" in (error.get("code"), error.get("type"))
        if self._take is None:
            if no_quota:
                response.headers["x-should-retry"] = "false"
            return False
        who = f"The model provider {self._provider!r}"
        if no_quota:
            raise Throttled(f"{who} says that the account's quota is used up.", response)
        if response.headers.get("x-should-retry") == "false":
            raise Throttled(f"{who} refused the request as over its limits.", response)
        self._backoff = min(self._backoff * 2, LONGEST_BACKOFF)
        delay = retry_after(response.headers) or self._backoff * random.uniform(0.5, 1)
        if delay > PATIENCE:
            raise Throttled(f"{who} asks for a wait of {delay:.0f} s, which is too long.", response)
        if self._waited + delay > PATIENCE:
            raise Throttled(f"{who} was still throttling after {self._waited:.0f} s.", response)
        self._waited += max(delay, 0.05)  # Tiny delays must not add up to endless requests.
        await pause(face, self._take, delay)
        return True


async def pause(face: Face, take: Take, delay: float) -> None:
    """Waits while the take keeps its lease."""
    await database.give_back(face)
    end = time.monotonic() + delay
    with Hold(take.lease, delay):
        while (left := end - time.monotonic()) > 0:
            take.check()
            await face.sleep(min(left, 0.5))
