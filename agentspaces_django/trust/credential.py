"""This peer's own access token: obtained, renewed, and published for the other peers to verify."""

import math
import threading
import time
from pathlib import Path

import jwt

from ..conf import Oidc
from ..exceptions import Undecided
from ..models import Peer
from . import provider
from .secrets import database

# How often a process makes sure that the published token, which may be another process's, is still good.
RECHECK = 10.0


def published(peer: str) -> str:
    return Peer.objects.using(database()).filter(name=peer).values_list("token", flat=True).first() or ""


def _times(token: str) -> tuple[float, float]:
    """When to renew a token, which is halfway through its life, and when it expires."""
    try:
        claims = jwt.decode(token, options={"verify_signature": False})
        expires = float(claims["exp"])
        return (min(float(claims.get("iat", math.inf)), time.time()) + expires) / 2, expires
    except (jwt.PyJWTError, KeyError, TypeError, ValueError):
        return 0.0, 0.0


class Credential:
    def __init__(self, conf: Oidc, peer: str) -> None:
        self._conf = conf
        self._peer = peer
        self.token = self._announced = ""
        self._renew_at = self._expires = 0.0
        self._tried_at = self._checked_at = -math.inf
        self.lock = threading.Lock()

    @property
    def is_live(self) -> bool:
        return time.time() < self._expires

    def distrust(self) -> None:
        self._renew_at = 0.0

    def renew(self) -> None:
        with self.lock:
            if self._conf.token_file:
                self._adopt(self._read_file())
            elif time.time() >= self._renew_at and time.monotonic() > self._tried_at + provider.RETRY:
                try:
                    self._adopt(provider.new_token(self._conf))
                finally:
                    self._tried_at = time.monotonic()

    def publish(self) -> None:
        """A peer's processes each have a token, and must not keep overwriting one another's."""
        token, now = self.token, time.monotonic()
        if not self.is_live or (token == self._announced and now < self._checked_at + RECHECK):
            return
        stored = published(self._peer)
        renew_at, expires = _times(stored)
        ageing = renew_at <= time.time() and expires < self._expires
        if stored != token and (token != self._announced or ageing):
            # Not `objects`, which would have every process read all the rules again.
            Peer._base_manager.using(database()).filter(name=self._peer).update(token=token)
        self._announced, self._checked_at = token, now

    def _read_file(self) -> str:
        try:
            return Path(self._conf.token_file).read_text().strip()
        except (OSError, ValueError) as error:
            raise Undecided(f"OIDC.TOKEN_FILE cannot be read ({type(error).__name__})") from None

    def _adopt(self, token: str) -> None:
        renew_at, expires = _times(token)
        if not expires:
            raise Undecided("the token that this peer was given is not a JWT with an expiry")
        self.token, self._renew_at, self._expires = token, renew_at, expires
