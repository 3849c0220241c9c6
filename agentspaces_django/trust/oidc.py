"""The authorizer that goes by the scopes in each peer's OIDC access token."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import jwt
from django.db import DatabaseError, InterfaceError, connections

from ..conf import Oidc, settings
from ..exceptions import Misconfigured, Undecided
from .credential import Credential, published
from .problems import report
from .provider import Jwks
from .secrets import database

# With a symmetric algorithm, anyone who can verify a token could forge one.
ALGORITHMS = ("EdDSA", *(kind + bits for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")))


class _Refused(Exception):
    """Why waiting would not make a token good."""


class _UnknownKey(Undecided):
    """As during a rollover, when either the token or the list of keys is behind."""


def _check(conf: Oidc) -> None:
    needed = ["issuer", "audience"] + (["client_id", "client_secret"] if conf.token_url else [])
    missing = [name.upper() for name in needed if not getattr(conf, name)]
    if bool(conf.token_file) == bool(conf.token_url):
        missing.append("either TOKEN_FILE or TOKEN_URL")
    if missing:
        raise Misconfigured(f"The OIDC authorizer needs {', '.join(missing)} in AGENTSPACES['OIDC'].")


def _scopes(claims: dict[str, Any]) -> list[Any]:
    found: list[Any] = []
    for given in (claims.get("scope"), claims.get("scp")):
        found += given.split() if isinstance(given, str) else given if isinstance(given, list) else []
    return found


class Scopes:
    """Permits a peer whose token has the scope `aspace:<operation>` or `aspace:<operation>:<scope>`."""

    def __init__(self) -> None:
        self._conf, self._peer = settings().oidc, settings().peer
        _check(self._conf)
        self._jwks = Jwks(self._conf)
        self._own = Credential(self._conf, self._peer)
        self._tokens: dict[str, str] = {}
        _instances.add(self)

    def refresh(self) -> None:
        for step in (self._own.renew, self._own.publish, self._jwks.keep_fresh):
            self._try(step)

    def permits(self, peer: str, agent: str | None, operation: str, scope: str) -> bool:
        token = (self._own_token() if peer == self._peer else "") or self._published(peer)
        if not token:
            raise Undecided(f"peer {peer!r} has not published a token")
        try:
            claims = self._verify(token)
            if claims.get(self._conf.peer_claim) != peer:
                raise _Refused(f"its claim {self._conf.peer_claim!r} is not the peer's name")
        except _Refused as why:
            report(f"The OIDC token of peer {peer!r} is refused: {why}.")
            return False
        except _UnknownKey:
            if peer == self._peer:
                self._own.distrust()
            raise
        wanted = f"aspace:{operation}", f"aspace:{operation}:{scope}"
        return any(each in wanted for each in _scopes(claims))

    def _try(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Undecided as error:
            report(f"OIDC: {error}.")
        except (DatabaseError, InterfaceError) as error:  # Its message may quote the row.
            report(f"OIDC: the token of peer {self._peer!r} could not be published ({type(error).__name__}).")

    def _own_token(self) -> str:
        """A script may write and exit before `refresh` has run."""
        if not self._own.is_live:
            self._try(self._own.renew)
        if not connections[database()].in_atomic_block:  # A rollback would unpublish it.
            self._try(self._own.publish)
        return self._own.token if self._own.is_live else ""

    def _published(self, peer: str) -> str:
        # The last token stands, rather than the last answer, so that it still expires.
        with suppress(DatabaseError, InterfaceError):
            self._tokens[peer] = published(peer)
        return self._tokens.get(peer, "")

    def _verify(self, token: str) -> dict[str, Any]:
        try:
            header = jwt.get_unverified_header(token)
            issuer = jwt.decode(token, options={"verify_signature": False}).get("iss")
        except jwt.PyJWTError:
            raise _Refused("it is not a JWT") from None
        if header.get("alg") not in ALGORITHMS:
            raise _Refused("it is not signed with an asymmetric algorithm")
        if issuer != self._conf.issuer:
            raise _Refused("its issuer is not ISSUER")
        if claims := self._decode(token, header):
            return claims
        self._jwks.fetch()
        if claims := self._decode(token, header):
            return claims
        if any(jwk.get("kid") == header.get("kid") for jwk in self._jwks.keys):
            raise _Refused("its signature is not valid")
        raise _UnknownKey("its token is signed by a key that the provider does not list")

    def _decode(self, token: str, header: dict[str, Any]) -> dict[str, Any] | None:
        """None if no known key has signed it."""
        for jwk in self._jwks.keys:
            if header.get("kid") not in (None, jwk.get("kid")) or jwk.get("alg") not in (None, header["alg"]):
                continue
            try:
                key = jwt.PyJWK(jwk, header["alg"])
            except (jwt.PyJWTError, LookupError, TypeError, ValueError):
                continue  # It is malformed, or of another kind.
            try:
                return jwt.decode(
                    token,
                    key,
                    [header["alg"]],
                    audience=self._conf.audience,
                    issuer=self._conf.issuer,
                    # The provider's clock may be ahead, and when a token was issued decides nothing.
                    options={"require": ["exp"], "verify_iat": False},
                )
            except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError):
                raise Undecided("its token has expired, or is not valid yet") from None
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
            except jwt.InvalidAudienceError:
                raise _Refused("its audience is not AUDIENCE") from None
            except jwt.PyJWTError as error:
                raise _Refused(f"a claim is missing or malformed ({type(error).__name__})") from None
        return None


_instances: WeakSet[Scopes] = WeakSet()


def _after_fork() -> None:
    for each in _instances:
        each._jwks.lock, each._own.lock = threading.Lock(), threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
