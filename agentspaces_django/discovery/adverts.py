"""Which embedder each peer searches with. Those that differ rank differently, and share no vectors."""

from contextlib import suppress
from typing import NamedTuple

import msgpack

from ..exceptions import EntryRejected
from ..space.store import Store

LIFE = 3600.0
INTERVAL = 60.0


class Advert(NamedTuple):
    peer: str
    identity: str
    age: float  # Seconds since it last searched, to within INTERVAL.


async def advertise(store: Store, identity: str) -> None:
    said = msgpack.packb([store.keyring.peer, identity])
    digest = store.keyring.digest(b"embedder", said)
    sealed = store.keyring.encrypt(f"embedder:{digest}", said)
    await store.link.call("embedders", {"life": round(LIFE * 1000), "digest": digest, "sealed": sealed})


async def adverts(store: Store) -> list[Advert]:
    found = []
    for digest, sealed, age in await store.link.call("embedders", {"life": round(LIFE * 1000)}):
        with suppress(EntryRejected, ValueError, TypeError):
            peer, identity = msgpack.unpackb(store.keyring.decrypt(f"embedder:{digest.decode()}", sealed))
            found.append(Advert(str(peer), str(identity), age / 1000))
    return sorted(found)
