"""A group's entries in Redis, as seen through one face."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ..exceptions import EntryRejected, Misconfigured, NotPermitted, SpaceFull
from .batcher import Batcher, batches
from .drafts import Draft, placement, weight
from .envelope import FORMAT, PIECE_SIZE, Opened, Sealed, seal, unseal, unseal_blob
from .journals import Journals
from .verdicts import WRITE, UnknownContentKey, UnknownSigner, Verdict

if TYPE_CHECKING:
    from .keyring import Keyring
    from .link import Link
    from .listener import Listener

OPEN_STATES = frozenset({"queued", "delayed", "running"})


class Record(NamedTuple):
    """The state of an entry. Redis vouches for it; only the envelopes in it are signed."""

    state: str
    topic: str
    position: int
    attempt: int
    agent: str
    answers: list[str]
    cause: str
    error: bytes | None
    digest: str | None
    answer: bytes | None


def _record(row: list[Any]) -> Record:
    state, topic, position, attempt, agent, answers, cause, error, digest, answer = row
    return Record(
        state.decode(),
        topic.decode(),
        position,
        attempt,
        agent.decode(),
        [each.decode() for each in answers],
        cause.decode(),
        error,
        digest and digest.decode(),
        answer,
    )


class Store:
    def __init__(self, link: Link, listener: Listener, keyring: Keyring, keep: dict[str, int]) -> None:
        """`keep` holds the retention periods in milliseconds: results, dead_letters, tokens and lanes."""
        self.link = link
        self.face = link.face
        self.listener = listener
        self.keyring = keyring
        self.keep = keep
        self.journals = Journals(link, keyring)
        # For each filter, how far this process has sifted past an entry that it cannot read, and until when.
        self.detours: dict[str, tuple[int, float]] = {}
        self._writes = Batcher(self._write_all)
        self._watches: Batcher[str, Record | None] = Batcher(self._watch)

    async def greet(self) -> None:
        """Refuses a Redis that would lose entries, or whose group this process could not read."""
        where = f"Group {self.keyring.group!r} in Redis at {self.link.address}"
        found = await self.link.call("greet", {"format": FORMAT, "fingerprints": self.keyring.fingerprints})
        stored_format, welcome, limit, policy = (each.decode() for each in found)
        if int(limit) and policy != "noeviction":
            raise Misconfigured(
                f"Redis at {self.link.address} evicts keys (maxmemory-policy {policy}), which would lose "
                f"tasks. Set maxmemory-policy to noeviction, or give the fleet a Redis of its own."
            )
        if stored_format != str(FORMAT):
            raise Misconfigured(f"{where} has format {stored_format}. Upgrade agentspaces-django.")
        if not welcome:
            raise Misconfigured(
                f"{where} is encrypted under another content key. If AGENTSPACES['CONTENT_KEY'] is set, give "
                f"every process the same. If another project uses the group, set "
                f"AGENTSPACES['GROUP'] to a name of your own. If you recreated the database, delete the "
                f"group's old entries with `manage.py fleet purge`."
            )

    async def write(self, drafts: list[Draft]) -> Sequence[str]:
        """Writes entries. Each reply is one of those listed in lua/write.lua."""
        if len(drafts) > 1:
            return await self._write_all(drafts)
        if self.face.blocking:
            return await self.write_sealed(drafts, self.seal(drafts))
        return [await self._writes.add(each) for each in drafts]

    async def _write_all(self, drafts: list[Draft]) -> list[str]:
        return [reply async for replies in self.write_batches(drafts) for reply in replies]

    async def write_batches(self, drafts: list[Draft]) -> AsyncGenerator[list[str], None]:
        """Gives the replies to each batch. The next is sealed meanwhile, and sent when asked for."""
        waiting, ahead = deque(batches(drafts, weight)), list[list[Sealed]]()

        def seal_ahead() -> None:
            if waiting and not ahead:
                with suppress(Exception):  # It is raised in its turn.
                    ahead.append(self.seal(waiting[0]))

        while waiting:
            batch = waiting.popleft()
            sealed = ahead.pop() if ahead else self.seal(batch)
            yield await self.write_sealed(batch, sealed, meanwhile=seal_ahead if waiting else None)

    def seal(self, drafts: Sequence[Draft]) -> list[Sealed]:
        return seal(self.keyring, [(draft.header, draft.payload) for draft in drafts])

    async def write_sealed(
        self,
        drafts: Sequence[Draft],
        sealed: Sequence[Sealed],
        *,
        cancelled: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> list[str]:
        entries, replies = [], {}
        for index, (draft, each) in enumerate(zip(drafts, sealed, strict=True)):
            if each.blob and not await self.stash(each, must_fit=True):
                replies[index] = "full"
            else:
                entries.append(placement(draft, each))
        args = {
            "entries": entries,
            "waiter": self.listener.process,
            "cancelled": cancelled,
            "keep": self.keep,
        }
        written = iter(await self.link.call("write", args, acked=True, meanwhile=meanwhile))
        return [replies.get(index) or next(written).decode() for index in range(len(drafts))]

    def full(self) -> SpaceFull:
        return SpaceFull(
            f"Redis at {self.link.address} is over 90% of its maxmemory, so it accepts no new entries. "
            f"Let workers catch up, shorten AGENTSPACES['RETENTION'], or give Redis more memory."
        )

    async def stash(self, sealed: Sealed, *, must_fit: bool = False, persist: bool = False) -> bool:
        """Stores a large payload ahead of its entry. False when it must fit and does not."""
        assert sealed.blob
        for start in range(0, sealed.blob.size, PIECE_SIZE):
            data = sealed.blob_data[start : start + PIECE_SIZE]
            args = {"blob": sealed.blob.digest, "piece": start, "data": data}
            if must_fit and not start:
                args["room"] = sealed.blob.size
            if not await self.link.call("stash", args, persist=persist, acked=must_fit):
                return False
        return True

    async def open(self, entry_id: str, envelope: bytes, *, whole: bool = True) -> Opened:
        """Verifies and decrypts an envelope. Unless `whole`, a large payload is left in Redis."""
        try:
            opened = unseal(self.keyring, entry_id, envelope)
        except (UnknownSigner, UnknownContentKey):
            await self.face.sync(self.keyring.refresh, time.monotonic())
            opened = unseal(self.keyring, entry_id, envelope)
        return await self.fill(opened) if whole and opened.blob else opened

    async def verdict(self, who: str, operation: str, scope: str) -> Verdict:
        rules = self.keyring.trust.rules
        return rules.decided(who, operation, scope) or await self.face.sync(
            rules.decide, who, operation, scope
        )

    async def require(self, who: str, operation: str, scope: str) -> None:
        """For this process's own acts. It spares them being rejected later, by their readers."""
        if not (verdict := await self.verdict(who, operation, scope)).allowed:
            raise NotPermitted(f"{operation} on {scope!r} is not permitted, as {verdict.reason}.")

    async def require_for_acts(self, who: str, outputs: Iterable[Draft]) -> None:
        """For what a completion writes besides its answers."""
        for draft in outputs:
            if not draft.header.answers:
                await self.require(who, draft.operation, draft.header.space)

    async def final_verdict(self, who: str, operation: str, scope: str) -> Verdict:
        """For the acts of other processes, which may have heard of a new grant before this one has."""
        verdict = await self.verdict(who, operation, scope)
        if verdict.allowed:
            return verdict
        return await self.face.sync(self._reconsider, time.monotonic(), who, operation, scope)

    def _reconsider(self, asked_at: float, who: str, operation: str, scope: str) -> Verdict:
        self.keyring.refresh(asked_at)
        return self.keyring.trust.rules.reconsider(who, operation, scope)

    async def check_writer(self, opened: Opened) -> None:
        question = opened.writer, WRITE, opened.header.space
        verdict = self.keyring.trust.rules.decided(*question)
        if not (verdict and verdict.allowed) and not (verdict := await self.final_verdict(*question)).allowed:
            raise EntryRejected(verdict.reason)

    async def fill(self, opened: Opened) -> Opened:
        """The entry with its payload, however large."""
        if not opened.blob or opened.payload:
            return opened
        pieces = [
            await self.link.call("fetch", {"blob": opened.blob.digest, "piece": start}) or b""
            for start in range(0, opened.blob.size, PIECE_SIZE)
        ]
        return unseal_blob(self.keyring, opened, b"".join(pieces))

    async def load(self, ids: Sequence[str], *, whole: bool = True) -> list[Opened | None]:
        envelopes: list[bytes | None] = []
        for batch in batches(ids):
            envelopes += await self._all("load", batch, {})
        return [
            await self.open(entry_id, envelope, whole=whole) if envelope else None
            for entry_id, envelope in zip(ids, envelopes, strict=True)
        ]

    async def poll(self, ids: Sequence[str], *, watch: bool = False) -> list[Record | None]:
        """The record of each id. With `watch`, its `end:` bell will ring in this process."""
        if watch and len(ids) == 1 and not self.face.blocking:
            return [await self._watches.add(ids[0])]
        return await (self._watch(ids) if watch else self._poll(ids, {}))

    async def _watch(self, ids: Sequence[str]) -> list[Record | None]:
        return await self._poll(ids, {"waiter": self.listener.process})

    async def _poll(self, ids: Sequence[str], args: dict[str, Any]) -> list[Record | None]:
        rows = []
        for batch in batches(ids):
            rows += await self._all("poll", batch, {"keep": self.keep, **args})
        return [_record(row) if row else None for row in rows]

    async def _all(self, script: str, ids: list[str], args: dict[str, Any]) -> list[Any]:
        """Calls a script that may answer for only the first ids, until it has answered for all."""
        rows: list[Any] = []
        while len(rows) < len(ids):
            rows += await self.link.call(script, {"ids": ids[len(rows) :], **args})
        return rows

    async def cancel(self, entry_id: str) -> bool:
        """Cancels a task and its descendants. False if the task itself had already ended."""
        cancelled, more = await self.link.call("cancel", {"id": entry_id, "keep": self.keep})
        while more:
            _, more = await self.link.call("cancel", {"keep": self.keep})
        return bool(cancelled)

    async def retry(self, ids: Sequence[str], *, fresh: bool = False) -> list[bool]:
        """Runs dead letters again, and says of each id whether it was one. `fresh` drops their journals."""
        replies = []
        for batch in batches(ids):
            replies += await self.link.call("retry", {"ids": batch, "fresh": fresh, "keep": self.keep})
        return list(map(bool, replies))

    async def dead_letters(self) -> list[str]:
        """Their ids, oldest first."""
        ids: list[str] = []
        while page := await self.link.call("dead", {"skip": len(ids), "limit": 5000}):
            ids += map(bytes.decode, page)
        return ids
