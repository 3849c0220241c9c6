"""Who is calling, and how often they may."""

import time
from typing import Any

from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request
from rest_framework.throttling import SimpleRateThrottle

from ...conf import settings
from ...trust import tokens
from ..access import bearer_token


class Bearer(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, None] | None:
        if (token := bearer_token(request.headers)) is None:
            return None
        if user := tokens.bearer(token):
            return user, None
        raise AuthenticationFailed("The token is unknown or has expired.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class Session(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        # Given DRF's request, the check would consume the body in looking for a form field.
        super().enforce_csrf(request._request)  # type: ignore[arg-type]


class Rate(SimpleRateThrottle):
    """A counter for each user. DRF's own list of times grows with the rate, and misses requests that race."""

    num_requests: int
    duration: int

    def get_rate(self) -> str:
        return settings().api.rate

    def allow_request(self, request: Request, view: Any) -> bool:
        key = f"agentspaces:rate:{settings().group}:{request.user.pk}:{self.rate}"
        self._ends = self.cache.get_or_set(key, time.time() + self.duration, self.duration) or 0.0
        self.cache.add(counter := f"{key}:{self._ends}", 0, self.duration)
        try:
            return self.cache.incr(counter) <= self.num_requests
        except ValueError:  # The cache has dropped it, or keeps nothing.
            return True

    def wait(self) -> float:
        return max(self._ends - time.time(), 1)
