"""Subcommands for peers and their keys."""

from typing import Any

from django.core.management.base import CommandError
from django.db import transaction

from ..conf import settings
from ..exceptions import choices
from ..models import Peer, PeerKey
from ..operating import acts
from ..trust.secrets import database
from .output import Lines, Options, notes, subcommand, table

_KEY = "A public key, or at least its first 8 digits."


def add_to(actions: Any) -> None:
    summary = "List, approve, revoke and rotate peers."
    verbs = actions.add_parser("peer", help=summary, description=summary).add_subparsers(
        dest="verb", required=True
    )
    subcommand(verbs, "list", _list, "List the peers and their keys.")
    approve = subcommand(verbs, "approve", _approve, "Accept what a key signs, and give it the content key.")
    revoke = subcommand(verbs, "revoke", _revoke, "Reject all that a peer, or one of its keys, has signed.")
    reinstate = subcommand(verbs, "reinstate", _reinstate, "Accept a revoked peer again.")
    rotate = subcommand(verbs, "rotate", _rotate, "Give a new key to a peer that shares SECRET_KEY.")
    for parser in (approve, revoke, reinstate, rotate):
        parser.add_argument("peer", help="The peer's name.")
    approve.add_argument("key", nargs="?", help=f"{_KEY} By default, the one that waits.")
    approve.add_argument("--add", action="store_true", help="Register the peer and the key, if they are new.")
    revoke.add_argument("key", nargs="?", help=f"{_KEY} By default, the whole peer is revoked.")
    for parser in (approve, revoke):
        parser.add_argument("--force", action="store_true", help="Even if it is this site's own peer.")
    subcommand(actions, "rotate-content-key", _rotate_content_key, "Encrypt new data under a new key.")


def _peer(options: Options) -> Peer:
    found: Peer | None = Peer.objects.filter(name=options["peer"]).first()
    if found is None:
        names = Peer.objects.values_list("name", flat=True)
        raise CommandError(f"There is no peer {options['peer']!r}. {choices(options['peer'], names)}")
    return found


def _key(peer: Peer, start: str) -> PeerKey:
    found: list[PeerKey] = list(peer.keys.filter(public_key__startswith=start.strip().lower()))
    if len(start.strip()) < 8 or len(found) != 1:
        raise CommandError(f"{start!r} does not name one key of peer {peer}. {_KEY} See `fleet peer list`.")
    return found[0]


def _do(act: acts.Act, options: Options) -> list[str]:
    if act.needless:
        return [act.needless]
    if act.alarm and not options.get("force"):
        raise CommandError(f"{act.alarm} If you mean it, add --force.")
    act.run()
    return [act.done, *notes(act.consequences)]


def _list(options: Options) -> Lines:
    keyless: list[Any] = [None]
    rows = [
        {
            "peer": peer.name + (" (this site)" if peer.name == settings().peer else ""),
            "state": acts.standing(peer),
            "key": key.public_key if key else "-",
            "approval": key.state if key else "-",
        }
        for peer in Peer.objects.order_by("name").prefetch_related("keys")
        for key in [*peer.keys.all()] or keyless
    ]
    yield from table(rows, ["peer", "state", "key", "approval"])


def _register(name: str, public_key: str) -> None:
    peer = Peer.objects.filter(name=name).first() or Peer(name=name)
    if not peer.pk:
        peer.full_clean()
        peer.save()
    if not peer.keys.filter(public_key=public_key).exists():
        key = PeerKey(peer=peer, public_key=public_key)
        key.full_clean()
        key.save()


def _waiting(peer: Peer) -> PeerKey:
    """The key that waits, or if none does, one that is already approved."""
    pending: list[PeerKey] = list(peer.keys.filter(state=PeerKey.State.PENDING))
    if len(pending) > 1:
        raise CommandError(
            f"Several keys of peer {peer} wait. Name one: {', '.join(k.public_key for k in pending)}"
        )
    key = pending[0] if pending else peer.keys.filter(state=PeerKey.State.APPROVED).last()
    if key is None:
        raise CommandError(f"No key of peer {peer} waits. To approve a revoked key again, name it.")
    return key


def _approve(options: Options) -> Lines:
    with transaction.atomic(database()):
        if options["add"]:
            _register(options["peer"], (options["key"] or "").strip().lower())
        peer = _peer(options)
        key = _waiting(peer) if options["key"] is None else _key(peer, options["key"])
        lines = _do(acts.approve_key(key), options)
    yield from lines


def _revoke(options: Options) -> Lines:
    peer, key = _peer(options), options["key"]
    yield from _do(acts.revoke_peer(peer) if key is None else acts.revoke_key(_key(peer, key)), options)


def _reinstate(options: Options) -> Lines:
    yield from _do(acts.reinstate_peer(_peer(options)), options)


def _rotate(options: Options) -> Lines:
    yield from _do(acts.rotate_peer(_peer(options)), options)


def _rotate_content_key(options: Options) -> Lines:
    yield from _do(acts.rotate_content_key(), options)
