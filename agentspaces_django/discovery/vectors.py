"""The vectors of cards. One process makes each, and the others read it from Redis."""

from contextlib import suppress

from ..embedding import Embedding
from ..embedding.configured import BATCH
from ..exceptions import EntryRejected, RedisUnavailable
from ..space.envelope import new_id
from ..space.store import Store

# Half the size of float32, for a change in the fourth place of a score.
NUMBER = "<f2"

LIFE = 30 * 24 * 3600.0

# How long the others wait for a process that has begun on a batch, and may have died.
PATIENCE = 15.0
POLL_INTERVAL = 0.05


class CardVectors:
    """By text. They are stored under the embedder's identity and their length, so never meet another's."""

    def __init__(self, embedding: Embedding, length: int) -> None:
        self._embedding, self.length = embedding, length
        self._held: dict[str, bytes] = {}

    async def of(self, store: Store, texts: list[str]) -> list[bytes]:
        """It then holds these, and no others."""
        held, missing = self._held, list(dict.fromkeys(texts))
        while missing := [text for text in missing if text not in held]:
            count = len(held)
            for start in range(0, len(missing), BATCH):
                # Searches that began together share what each has got.
                if batch := [text for text in missing[start : start + BATCH] if text not in held]:
                    held |= await self._get(store, batch)
            if len(held) == count:
                await store.face.sleep(POLL_INTERVAL)
        self._held = {text: held[text] for text in texts}
        return [held[text] for text in texts]

    async def _get(self, store: Store, texts: list[str]) -> dict[str, bytes]:
        """All but those that another process is making."""
        keyring, kind = store.keyring, f"{self._embedding.identity}\0{self.length}".encode()
        digests = [keyring.digest(b"vector", kind, text.encode()) for text in texts]
        args = {"token": new_id(), "life": round(LIFE * 1000), "patience": round(PATIENCE * 1000)}
        replies = await store.link.call("claim_vectors", args | {"digests": digests})
        found, mine = {}, {}
        for text, digest, reply in zip(texts, digests, replies, strict=True):
            if isinstance(reply, bytes):
                with suppress(EntryRejected):  # As under a content key that has been retired.
                    if len(vector := keyring.decrypt(f"vector:{digest}", reply)) == 2 * self.length:
                        found[text] = vector
            if reply and text not in found:
                mine[text] = digest
        if not mine:
            return found
        sealed = []
        try:
            made = await self._embedding.documents(store.face, list(mine))
            found |= {text: row.tobytes() for text, row in zip(mine, made.astype(NUMBER), strict=True)}
            sealed = [keyring.encrypt(f"vector:{digest}", found[text]) for text, digest in mine.items()]
        finally:
            with suppress(RedisUnavailable):
                await store.link.call("keep_vectors", args | {"digests": [*mine.values()], "sealed": sealed})
        return found
