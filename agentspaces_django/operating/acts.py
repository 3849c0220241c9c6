"""Acts on peers and keys, each with what it would bring about, to be shown before or after it is done."""

from collections.abc import Callable
from dataclasses import dataclass

from ..conf import settings
from ..models import Peer, PeerKey
from ..space.keyring import key_from
from ..trust import peers

_STILL_READS = (
    "It can still read what is in Redis. To keep later data from it, rotate the content key, which helps "
    "only if it lacks SECRET_KEY."
)
_STOPS = (
    "This site can then submit nothing, its workers take nothing, and the waiting work that it signed is "
    "rejected. The admin keeps working, so you can {undo}."
)


@dataclass(frozen=True)
class Act:
    title: str
    done: str
    consequences: list[str]
    run: Callable[[], object]
    needless: str = ""  # Why there is nothing to do.
    alarm: str = ""  # It would stop this site, or let a stranger be it.


def _other_approved(key: PeerKey) -> list[PeerKey]:
    return list(key.peer.keys.filter(state=PeerKey.State.APPROVED).exclude(pk=key.pk))


def approve_key(key: PeerKey) -> Act:
    name = key.peer.name
    consequences = [
        f"Whoever holds this key acts as peer {name!r}, with all its grants, and may use every space that "
        f"admits the group.",
        "It is given the content key, so it can read the group's tasks, results and conversations. Revoking "
        "it later does not take that back.",
    ]
    if _other_approved(key):
        consequences.append(f"Peer {name!r} already has an approved key, which stays approved.")
    if key.state == PeerKey.State.REVOKED:
        consequences.append("This key was revoked. All that it has signed is accepted again.")
    if key.peer.revoked:
        consequences.append(f"Peer {name!r} is revoked, so none of this applies until it is reinstated.")
    foreign = name == settings().peer and not key.secret_id
    return Act(
        f"Approve {key}",
        f"Approved {key}.",
        consequences,
        lambda: peers.approve(key),
        f"The {key} is already approved." if key.state == PeerKey.State.APPROVED else "",
        f"{name!r} is this site's own peer: the holder would be trusted as this site." if foreign else "",
    )


def _signs_here(key: PeerKey) -> bool:
    """Whether this site would be left with no key to sign with."""
    conf = settings()
    if key.peer.name != conf.peer or key.state != PeerKey.State.APPROVED:
        return False
    if conf.peer_key:
        return key.public_key == peers.public_key_of(key_from(conf.peer_key))
    return bool(key.secret_id) and not any(each.secret_id for each in _other_approved(key))


def revoke_key(key: PeerKey) -> Act:
    consequences = ["It was never approved, so only its request is refused."]
    if key.state == PeerKey.State.APPROVED:
        consequences = ["All that this key has signed is rejected, waiting work included.", _STILL_READS]
        if not _other_approved(key):
            consequences.insert(1, f"Peer {key.peer.name!r} has no other approved key, so its workers stop.")
    alarm = "This is the only key that this site can sign with. " + _STOPS.format(undo="approve it again")
    return Act(
        f"Revoke {key}",
        f"Revoked {key}.",
        consequences,
        lambda: peers.revoke_key(key),
        f"The {key} is already revoked." if key.state == PeerKey.State.REVOKED else "",
        alarm if _signs_here(key) else "",
    )


def revoke_peer(peer: Peer) -> Act:
    alarm = f"{peer.name!r} is this site's own peer. " + _STOPS.format(undo="reinstate it")
    return Act(
        f"Revoke peer {peer}",
        f"Revoked peer {peer}.",
        [
            "Within 2 s its workers stop taking, and all that it signed is rejected, waiting work included.",
            _STILL_READS,
        ],
        lambda: peers.set_revoked(peer, True),
        f"Peer {peer} is already revoked." if peer.revoked else "",
        alarm if peer.name == settings().peer else "",
    )


def reinstate_peer(peer: Peer) -> Act:
    return Act(
        f"Reinstate peer {peer}",
        f"Reinstated peer {peer}.",
        [
            "Its approved keys and its grants count again. Revoke first any key that may have leaked.",
            "It is given every content key, those made while it was revoked included.",
        ],
        lambda: peers.set_revoked(peer, False),
        "" if peer.revoked else f"Peer {peer} is not revoked.",
    )


def rotate_peer(peer: Peer) -> Act:
    return Act(
        f"Rotate the key of peer {peer}",
        f"Gave peer {peer} a new key.",
        [
            "Its processes sign with the new key within 2 s, with no restart.",
            "The old key stays approved, for the work that it has signed. Revoke it once that work is gone.",
        ],
        lambda: peers.rotate(peer),
    )


def rotate_content_key() -> Act:
    return Act(
        "Rotate the content key",
        "Rotated the content key.",
        [
            f"After {peers.ACTIVATION_DELAY:g} s, all that is written is encrypted under a new key, "
            f"which revoked peers and keys are not given.",
            "What is already in Redis stays readable under the old key, to revoked peers too.",
            "Whoever has SECRET_KEY and the database can read the new key as well.",
        ],
        peers.rotate_content_key,
    )


def standing(peer: Peer) -> str:
    states = {key.state for key in peer.keys.all()}
    if peer.revoked:
        return "revoked"
    if PeerKey.State.APPROVED in states:
        return "active"
    return "pending" if PeerKey.State.PENDING in states else "no key"
