"""Registers this peer, and reads from the database all that it trusts."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import DatabaseError, IntegrityError, InterfaceError, connections, transaction
from django.utils import timezone

from ..conf import extension, settings
from ..exceptions import AwaitingApproval, Misconfigured
from ..models import (
    AllowlistEntry,
    Budget,
    Fleet,
    Grant,
    Pause,
    Peer,
    PeerKey,
    Price,
    Revision,
    Secret,
    SpaceRule,
    Surface,
)
from ..space.keyring import FRESH_FOR, Keyring, Trust, key_from
from . import peers, secrets
from .answers import Answers
from .policy import Granted, Policy
from .problems import report
from .secrets import database

# Changes made in SQL leave the revision as it is, so everything is read this often regardless.
REREAD = 30.0


def _refuse_in_transaction(what: str) -> None:
    # A rollback would take back a key that entries in Redis already depend on.
    if connections[database()].in_atomic_block:
        raise Misconfigured(f"{what} is not in the database yet. Run `manage.py migrate`, which adds it.")


def _register_with_secret_key(name: str) -> None:
    using = database()
    if not Secret.objects.using(using).filter(purpose=Secret.Purpose.DIGEST).exists():
        _refuse_in_transaction("The fleet's content key")
        secrets.require_shared()
    if not Peer.objects.using(using).filter(name=name).exists():
        _refuse_in_transaction(f"Peer {name!r}")
        with suppress(IntegrityError), transaction.atomic(using):
            peers.add_key(Peer.objects.using(using).create(name=name))
    transaction.on_commit(secrets.rewrap, using)


def _ask_for_approval(name: str, public_key: str) -> None:
    using = database()
    if not PeerKey.objects.using(using).filter(public_key=public_key).exists():
        # A peer that may only read the database has its key added in the admin.
        with suppress(DatabaseError), transaction.atomic(using):
            Peer.objects.using(using).get_or_create(name=name)[0].keys.create(public_key=public_key)


def _barred(peer: Peer, keys: list[PeerKey]) -> str | None:
    if peer.revoked:
        return f"peer {peer.name!r} is revoked"
    if not any(key.peer_id == peer.pk and key.state == PeerKey.State.APPROVED for key in keys):
        return f"peer {peer.name!r} has no approved key"
    return None


def _refusal(key: PeerKey) -> str | None:
    if key.peer.revoked:
        return f"it is signed by peer {key.peer.name!r}, which is revoked"
    if key.state != PeerKey.State.APPROVED:
        return f"it is signed by a key of peer {key.peer.name!r} that is {key.state}"
    return None


def _revision() -> str | None:
    connection = connections[database()]
    tokens = Revision.objects.using(database()).filter(pk=1).values_list("token", flat=True)
    was_open = connection.connection is not None
    try:
        return tokens.first()
    except (DatabaseError, InterfaceError):
        if not was_open or connection.in_atomic_block or not connection.autocommit:
            raise
    # Outside a request, nothing else replaces a connection that the database has dropped.
    with suppress(DatabaseError, InterfaceError):
        connection.close()
    return tokens.first()


@contextmanager
def _leaving_the_pool_alone() -> Iterator[None]:
    """Gives back a pooled connection taken meanwhile, which a caller would hold for all of its wait."""
    connection = connections[database()]
    borrows = connection.connection is None and connection.settings_dict["OPTIONS"].get("pool")
    try:
        yield
    finally:
        if borrows:
            connection.close()


class _Source:
    """Gives the same Trust until something changes. If the database fails, the last one stands."""

    def __init__(self) -> None:
        self._conf = settings()
        self._trust: Trust | None = None
        self._revision: str | None = None
        self._reread_at = self._retry_at = -math.inf
        self._answers = Answers(extension(self._conf.authorizer)) if self._conf.authorizer else None

    def __call__(self) -> Trust:
        if self._trust is None:
            self._trust = self._current()
            return self._trust
        if self._answers:
            self._answers.age()
        if (started := time.monotonic()) >= self._retry_at:
            try:
                with _leaving_the_pool_alone():
                    self._trust = self._current()
            except (DatabaseError, InterfaceError) as error:
                report(f"The fleet keeps its last keys and rules, as it could not read them: {error}")
                # Callers wait for this, so a database that is slow to fail is tried less often.
                self._retry_at = started + min(max(FRESH_FOR, 5 * (time.monotonic() - started)), 2 * REREAD)
        if (policy := policy_of(self._trust).without_expired()) is not self._trust.rules:
            self._trust = self._trust._replace(rules=policy)
        return self._trust

    def _current(self) -> Trust:
        revision = _revision()
        if self._trust and revision == self._revision and time.time() < self._reread_at:
            return self._trust
        deadlines = [time.time() + REREAD]
        trust = self._read(deadlines)
        self._revision, self._reread_at = revision, min(deadlines)
        # In a rolling deploy, a process that lacks the new SECRET_KEY may have made a key.
        if self._trust and not self._conf.peer_key and not connections[database()].in_atomic_block:
            with suppress(DatabaseError):
                secrets.rewrap()
        return trust

    def _read(self, deadlines: list[float]) -> Trust:
        """Adds to `deadlines` the times at which what it read will change by itself."""
        using, name = database(), self._conf.peer
        keys = list(PeerKey.objects.using(using).select_related("peer", "secret").order_by("-pk"))
        barred = {peer.name: _barred(peer, keys) for peer in Peer.objects.using(using)}
        try:
            own, seed = self._own_key(keys)
            content_keys, digest_key = self._shared_keys(own, seed, deadlines)
            if own.state != PeerKey.State.APPROVED:
                barred[name] = f"this process's key of peer {name!r} is {own.state}"
        except (AwaitingApproval, Misconfigured) as error:
            if self._trust is None:
                raise
            # It must stop working, and still learn of every other change.
            report(f"This process takes and writes nothing more. {error}")
            barred[name] = f"this process has lost its keys ({error})"
            seed, digest_key = self._trust.seed, self._trust.digest_key
            content_keys = list(self._trust.content_keys)
        refusals = {bytes.fromhex(key.public_key): (key.peer.name, _refusal(key)) for key in keys}
        return Trust(
            seed,
            {key: name for key, (name, refusal) in refusals.items() if not refusal},
            {key: refusal for key, (_, refusal) in refusals.items() if refusal},
            content_keys,
            digest_key,
            self._policy(barred),
        )

    def _own_key(self, keys: list[PeerKey]) -> tuple[PeerKey, bytes]:
        name = self._conf.peer
        if not self._conf.peer_key:
            mine = [key for key in keys if key.peer.name == name and key.secret]
            for key in sorted(mine, key=lambda key: key.state != PeerKey.State.APPROVED):
                assert key.secret
                return key, secrets.unlock(key.secret)
            raise Misconfigured(f"Peer {name!r} is registered with another key. Change AGENTSPACES['PEER'].")
        seed = key_from(self._conf.peer_key)
        public_key = peers.public_key_of(seed)
        own = next((key for key in keys if key.public_key == public_key), None)
        if own and own.peer.name != name:
            raise Misconfigured(f"This PEER_KEY belongs to peer {own.peer.name!r}, and not to {name!r}.")
        if own is None or (own.state == PeerKey.State.PENDING and self._trust is None):
            raise AwaitingApproval(
                f"Peer {name!r} waits for approval of its key {public_key}, under Peers in the admin."
            )
        return own, seed

    def _shared_keys(self, own: PeerKey, seed: bytes, deadlines: list[float]) -> tuple[list[bytes], bytes]:
        stored = (
            Secret.objects.using(database()).filter(purpose__in=secrets.SHARED).prefetch_related("wrappings")
        )
        found: dict[str, list[bytes]] = {purpose: [] for purpose in secrets.SHARED}
        now = timezone.now()
        for secret in sorted(stored, key=lambda each: (each.active_from <= now, each.pk), reverse=True):
            if key := secrets.unlock(secret) if own.secret else secrets.receive(secret, own, seed):
                found[secret.purpose].append(key)
            if secret.active_from > now:
                deadlines.append(secret.active_from.timestamp())
        if not all(found.values()):
            raise AwaitingApproval(
                f"Peer {own.peer.name!r} has not been given the group's keys. Approve its {own} in the admin."
            )
        given = list(map(key_from, self._conf.content_key))
        return given or found[Secret.Purpose.CONTENT], found[Secret.Purpose.DIGEST][0]

    def _policy(self, barred: dict[str, str | None]) -> Policy:
        using, group = database(), self._conf.group
        current = Grant.objects.using(using).filter(group=group).exclude(expires__lte=timezone.now())
        grants = [
            Granted(
                each.subject, each.operation, each.scope, each.expires.timestamp() if each.expires else None
            )
            for each in current.select_related("peer")
        ]
        started = Fleet.objects.using(using).filter(group=group).exists()
        rows = AllowlistEntry.objects.using(using).filter(group=group).order_by("-allowed")
        allowlist = {(row.surface, row.name): row.allowed for row in rows}
        pauses = list(Pause.objects.using(using).filter(group=group))
        return Policy(
            self._conf.peer,
            barred,
            dict(SpaceRule.objects.using(using).filter(group=group).values_list("name", "admission")),
            grants,
            allowlist if started else {(Surface.TOOLS.value, "*"): True} | allowlist,
            frozenset((each.agent, each.space) for each in pauses if not each.worker),
            frozenset(each.worker for each in pauses if each.worker),
            self._answers,
            list(Price.objects.using(using).filter(group=group).order_by("pk")),
            list(Budget.objects.using(using).filter(group=group).order_by("pk")),
        )


def policy_of(trust: Trust) -> Policy:
    assert isinstance(trust.rules, Policy)
    return trust.rules


def load_keyring() -> Keyring:
    """This peer's keys, made and registered if this is their first use."""
    conf = settings()
    try:
        if conf.peer_key:
            _ask_for_approval(conf.peer, peers.public_key_of(key_from(conf.peer_key)))
        else:
            _register_with_secret_key(conf.peer)
        return Keyring(conf.group, conf.peer, _Source())
    except DatabaseError as error:
        raise Misconfigured(
            f"The fleet's keys could not be read from the database ({error}). Has `manage.py migrate` run?"
        ) from error
