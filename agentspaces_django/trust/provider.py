"""An OpenID provider, as a client sees it. Errors quote nothing that it sent, which may be a token."""

import math
import threading
import time
from typing import Any
from urllib.parse import quote_plus

import httpx2

from ..conf import Oidc
from ..exceptions import Undecided

TIMEOUT = 5.0

# The least time between two requests for one thing.
RETRY = 5.0

# How long a key that the provider has withdrawn may still be accepted.
KEYS_FRESH_FOR = 300.0


def _request(what: str, method: str, url: str, **options: Any) -> dict[str, Any]:
    try:
        response = httpx2.request(method, url, timeout=TIMEOUT, **options)
        if response.status_code != 200:
            raise Undecided(f"the provider answered {response.status_code} when asked for {what}")
        body = response.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise Undecided(f"the provider did not give {what} ({type(error).__name__})") from None
    return body if isinstance(body, dict) else {}


def new_token(conf: Oidc) -> str:
    form = {"grant_type": "client_credentials", "audience": conf.audience}
    if conf.scope:
        form["scope"] = conf.scope
    credentials = quote_plus(conf.client_id), quote_plus(conf.client_secret)  # As RFC 6749 asks.
    return str(_request("a token", "POST", conf.token_url, data=form, auth=credentials).get("access_token"))


class Jwks:
    """The provider's signing keys. While it is down, the last ones stand."""

    def __init__(self, conf: Oidc) -> None:
        self._conf = conf
        self.keys: list[dict[str, Any]] = []
        self._tried_at = self._fetched_at = -math.inf
        self._failure: str | None = None
        self.lock = threading.Lock()

    def keep_fresh(self) -> None:
        if self.keys and time.monotonic() > self._fetched_at + KEYS_FRESH_FOR:
            self.fetch()

    def fetch(self) -> None:
        """Raises Undecided unless `keys` is what the provider published at most RETRY ago."""
        with self.lock:
            if time.monotonic() > self._tried_at + RETRY:
                try:
                    self.keys, self._failure, self._fetched_at = self._download(), None, time.monotonic()
                except Undecided as error:
                    self._failure = str(error)
                self._tried_at = time.monotonic()
            if self._failure:
                raise Undecided(self._failure)

    def _download(self) -> list[dict[str, Any]]:
        listed = _request("its keys", "GET", self._conf.jwks_url or self._discover()).get("keys")
        if not isinstance(listed, list):
            raise Undecided("what the provider gave for its keys is not a JWKS")
        return [each for each in listed if isinstance(each, dict) and each.get("use", "sig") == "sig"]

    def _discover(self) -> str:
        url = f"{self._conf.issuer.rstrip('/')}/.well-known/openid-configuration"
        found = _request("its configuration", "GET", url)
        if found.get("issuer") != self._conf.issuer or not isinstance(found.get("jwks_uri"), str):
            raise Undecided("the provider's configuration has no jwks_uri, or an issuer other than ISSUER")
        return str(found["jwks_uri"])
