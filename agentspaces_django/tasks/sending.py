"""Turns what callers give into drafts, and sends those now or on commit."""

import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, TypedDict, Unpack
from uuid import UUID

from django.contrib.auth import get_user_model

from .. import spans
from ..agents.returns import Encoded, encode_entry
from ..conf import settings
from ..durations import Duration, seconds
from ..exceptions import (
    InvalidInput,
    KeyConflict,
    NotPermitted,
    NotSent,
    RedisUnavailable,
    choices,
    lease_lost,
)
from ..group import connect, prepare
from ..runtime import outbox, transactions
from ..runtime.take import running
from ..space.drafts import Draft, give_up
from ..space.envelope import Header, new_id
from ..space.faces import Face
from ..space.filters import Tags, entry_tags
from ..space.keyring import Keyring
from ..space.store import Store
from .routing import route

_OWNER = re.compile(r"[^\0\ud800-\udfff]{1,255}")


class Options(TypedDict, total=False):
    space: str | None  # By default, where the entry's type is taken.
    to: str | None  # The agent that must take it: `name` or `peer/name`.
    type: str | None  # The type of an entry that is given as a dict.
    key: str | None  # A repeat with the same key and owner returns the first task.
    owner: Any  # A user, or a user's primary key. By default, the running task's owner.
    tags: Tags
    lease: Duration | None  # How long it may wait. By default, for ever.


def owner_id(owner: Any) -> str | None:
    if owner is None:
        return None
    if isinstance(owner, str | int | UUID) and not isinstance(owner, bool) and _OWNER.fullmatch(str(owner)):
        return str(owner)
    if isinstance(owner, get_user_model()) and owner.pk is not None:
        return str(owner.pk)
    raise InvalidInput(
        f"owner={owner!r:.80} must be a saved user or a user's primary key, and not anonymous."
    )


def draft(encoded: Encoded, space: str, options: Options, *, owed: bool) -> Draft:
    """An entry in its place in the tree: written by a handler, it belongs under that handler's task."""
    tags = encoded.tags | entry_tags(options["tags"]) if options.get("tags") else encoded.tags
    lease, owner = options.get("lease"), owner_id(options.get("owner"))
    expires = None if lease is None else time.time() + seconds(lease, "lease")
    to, trace = options.get("to"), spans.tracer.context(encoded.type)
    header = Header(new_id(), space, encoded.type, tags, to, owner, expires=expires, trace=trace)
    take = running.get()
    if take is None:
        return Draft(header, encoded.payload, owed)
    take.check()
    parent, limits = take.header, settings().limits
    depth, hops = parent.depth + owed, parent.hops + (not owed)
    if depth > limits.depth or hops > limits.hops:
        raise NotPermitted(
            f"{encoded.type} was not sent: tasks nest at most {limits.depth} deep, and chains have at most "
            f"{limits.hops} hops. Do agents call each other in a circle? If not, raise AGENTSPACES['LIMITS']."
        )
    header = header._replace(
        owner=owner or parent.owner,
        parent=parent.id,
        root=parent.root or parent.id,
        depth=depth,
        hops=hops,
        agent=take.agent.partition("/")[2],
        trace=trace or parent.trace,
    )
    made = Draft(header, encoded.payload, owed, token=take.claim.token)
    if take.journal.enabled:
        # A later attempt arrives at the same id, and so finds the entry instead of writing another.
        said = [owed, space, header.type, header.to, header.owner, sorted(tags.items())]
        entry_id, made.unsent = take.journal.place("entry", json.dumps(said), encoded.payload)
        made.header = header._replace(id=entry_id)
        take.journal.moved_on()
    return made


def _check_options(options: Options) -> None:
    for name in options.keys() - Options.__optional_keys__:
        raise TypeError(f"There is no option {name!r}. {choices(name, Options.__optional_keys__)}")
    for name in ("space", "to", "type"):
        if not isinstance(options.get(name), str | None) or options.get(name) == "":
            raise InvalidInput(f"{name}={options.get(name)!r} must be a name, as text.")


async def task_draft(face: Face, entry: object, **options: Unpack[Options]) -> Draft:
    if options:
        _check_options(options)
    space, to, key = options.get("space"), options.get("to"), options.get("key")
    if isinstance(entry, Mapping):
        if not (to or options.get("type")):
            raise InvalidInput(
                "An entry is a pydantic model or a dataclass. To send a dict, add to= or type=."
            )
        found = await route(face, options.get("type"), space, to, plain=True)
        assert found.skill
        encoded = Encoded(found.type, found.skill.encode(entry), {})
    else:
        encoded = encode_entry(entry)
        if options.get("type") not in (None, encoded.type):
            raise InvalidInput(f"type={options['type']!r} is not the type of this entry, {encoded.type}.")
        found = await route(face, encoded.type, space, to)
    made = draft(encoded, found.space, options, owed=True)
    return made if key is None else await keyed(face, made, key)


def keyed_id(keyring: Keyring, owner: str | None, key: object) -> str:
    """The id of the task that a key names. It is the same in every process."""
    return keyring.digest(b"key", json.dumps([owner, str(key)]).encode())


async def keyed(face: Face, made: Draft, key: object) -> Draft:
    if not isinstance(key, str | int | UUID) or key == "":
        raise InvalidInput(f"key={key!r} must be text that is not empty, a number or a UUID.")
    keyring, header = (await prepare(face)).blocking.keyring, made.header
    said = [header.space, header.type, header.to, header.tags, json.loads(made.payload)]
    made.digest = keyring.digest(json.dumps(said, sort_keys=True).encode())
    made.header = header._replace(id=keyed_id(keyring, header.owner, key))
    return made


def _conflict(entry_id: str) -> KeyConflict:
    return KeyConflict(f"That key already names task {entry_id}, whose input is different. Use a new key.")


def over_quota(made: Draft) -> NotPermitted:
    return NotPermitted(
        f"{made.header.type} was not sent: models have made {made.quota} calls to agents for this request, "
        f"which is the limit. If more are needed, raise AGENTSPACES['LIMITS']['TREE_CALLS']."
    )


def caller(store: Store) -> str:
    """Whose grants count for the running code."""
    take = running.get()
    return take.agent if take else store.keyring.peer


async def _check_grants(store: Store, drafts: list[Draft]) -> None:
    try:
        for operation, space in {(made.operation, made.header.space) for made in drafts}:
            await store.require(caller(store), operation, space)
    except BaseException:
        give_up(drafts)
        raise


async def send_now(face: Face, drafts: list[Draft]) -> Sequence[str]:
    """Writes to Redis, whatever transaction is open."""
    store = await connect(face)
    await _check_grants(store, drafts)
    replies: list[str] = []

    def heed(latest: Sequence[str]) -> None:
        start = len(replies)
        replies.extend(latest)
        for index, reply in enumerate(latest, start):
            if reply != "new" and (error := _refusal(store, drafts[index], reply)):
                raise error

    try:
        if len(drafts) == 1:
            heed(await store.write(drafts))
        else:
            async with aclosing(store.write_batches(drafts)) as written:
                async for latest in written:
                    heed(latest)
    except NotSent as error:
        sent = zip(drafts, replies, strict=False)
        error.sent = [made.header.id for made, reply in sent if reply in ("new", "exists")]
        sent_ids = set(error.sent)
        give_up(made for made in drafts if made.header.id not in sent_ids)
        if error.sent:
            error.add_note(f"{len(error.sent)} of {len(drafts)} were sent; `.sent` has their ids.")
        raise
    return replies


def _refusal(store: Store, made: Draft, reply: str) -> Exception | None:
    match reply:
        case "full":
            return store.full()
        case "conflict":
            return _conflict(made.header.id)
        case "quota":
            return over_quota(made)
        case "lost" | "cancelled":
            return lease_lost(made.header.parent or "", reply)
    return None


async def send(face: Face, drafts: list[Draft]) -> Sequence[str]:
    """Writes to Redis; or, with no replies, to the outbox if a transaction is open."""
    aliases = await transactions.open_aliases(face)
    if not aliases:
        return await send_now(face, drafts)
    await _check_grants((await prepare(face)).store(face), drafts)
    new = [made for made in drafts if not (made.digest and await _is_repeat(face, made))]
    if new:
        await face.sync(outbox.add, (await prepare(face)).blocking, new, aliases)
    return []


async def _is_repeat(face: Face, made: Draft) -> bool:
    entry_id = made.header.id
    row = (await face.sync(outbox.waiting, [entry_id])).get(entry_id)
    digest = row.digest if row else None
    if not row:
        with suppress(RedisUnavailable):  # The outbox exists for this; the key is checked again on sending.
            [record] = await (await connect(face)).poll([entry_id])
            digest = record.digest if record else None
    if digest not in (None, made.digest):
        raise _conflict(entry_id)
    # An entry that only the primary has may yet be lost. Sending it again waits for the replicas.
    return digest is not None and bool(row or not settings().replication.acks)


async def submit(face: Face, entries: Iterable[object], options: Options) -> list[str]:
    """Sends nothing unless every entry is valid."""
    drafts = []
    try:
        for entry in entries:
            drafts.append(await task_draft(face, entry, **options))
    except BaseException:
        give_up(drafts)
        raise
    await send(face, drafts)
    return [made.header.id for made in drafts]
