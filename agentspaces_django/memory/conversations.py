"""A conversation, for a chat that carries it on and for code that reads or erases it."""

from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from ..conf import extension, settings
from ..exceptions import InvalidInput, Misconfigured
from ..group import connect
from ..models import ConversationRecord
from ..runtime import conversation_records
from ..runtime.take import running
from ..space import conversations
from ..space.faces import AWAITING, BLOCKING, Face, block
from ..space.store import Store
from ..tasks.sending import owner_id
from . import messages
from .messages import Message
from .window import Window

MAX_ID = 255


def _checked(conversation: object) -> str:
    is_id = isinstance(conversation, str | int | UUID) and not isinstance(conversation, bool)
    text = str(conversation) if is_id else ""
    if not (0 < len(text) <= MAX_ID and text.isprintable()):
        raise InvalidInput(
            f"{conversation!r:.80} is not a conversation id. Use a number, a UUID, or up to {MAX_ID} "
            f"printable characters."
        )
    return text


def _owner(given: Any) -> str | None:
    take = running.get()
    return owner_id(given) or (take.owner if take else None)


@dataclass(frozen=True)
class Conversation:
    id: str
    owner: str | None

    @classmethod
    def named(cls, conversation: object, owner: Any) -> Self:
        return cls(_checked(conversation), _owner(owner))

    @classmethod
    def of_chat(cls, conversation: object, owner: Any) -> Self | None:
        """The one that a chat with these options carries on, if any."""
        conf = settings().memory
        if conversation is False or (conversation is None and not conf.enabled):
            return None
        if not conf.enabled:
            raise Misconfigured(
                'conversation= needs memory, which is off. Set AGENTSPACES["MEMORY"] = {"ENABLED": True}.'
            )
        given = None if conversation is None else _checked(conversation)
        resolved = extension(conf.resolver).resolve(given, running.get())
        return None if resolved is None else cls.named(resolved, owner)

    def messages(self) -> list[Message]:
        """Everything that is stored, oldest first, as OpenAI messages."""
        return block(self._messages(BLOCKING))

    async def amessages(self) -> list[Message]:
        return await self._messages(AWAITING)

    def erase(self) -> bool:
        """Deletes its messages and its record. False if there were none."""
        return block(self._erase(BLOCKING))

    async def aerase(self) -> bool:
        return await self._erase(AWAITING)

    async def _messages(self, face: Face) -> list[Message]:
        store = await connect(face)
        digest = conversations.digest_of(store, self.id, self.owner)
        turns = [messages.decode(each) async for each in conversations.turns(store, digest)]
        return [message for turn in reversed(turns) for message in turn]

    async def _erase(self, face: Face) -> bool:
        store = await connect(face)
        digest = conversations.digest_of(store, self.id, self.owner)
        existed = await conversations.erase(store, digest, conversation_records.life())
        await face.sync(conversation_records.rows().filter(digest=digest).delete)
        return existed


def _stored_id(store: Store, turn_id: str) -> str:
    """A task's key, and so its id, can be used again once that task is forgotten. Its envelope is its own."""
    take = running.get()
    return store.keyring.digest(turn_id.encode(), take.claim.envelope) if take else turn_id


async def history(face: Face, conversation: Conversation, turn_id: str) -> list[Message]:
    """The window before a turn. One that an earlier attempt added sees neither itself nor what followed."""
    store, window = await connect(face), Window()
    digest = conversations.digest_of(store, conversation.id, conversation.owner)
    page = settings().memory.max_messages // 2
    async with aclosing(conversations.turns(store, digest, _stored_id(store, turn_id), page)) as turns:
        async for turn in turns:
            if not window.add(messages.decode(turn)):
                break
    return window.history


async def add_turn(face: Face, conversation: Conversation, turn_id: str, turn: list[Message]) -> None:
    """Turns are added whole, so two at once never interleave, and one that is cut off leaves nothing."""
    store, take = await connect(face), running.get()
    await conversations.remember(
        store,
        conversations.About(conversation.id, conversation.owner, take.agent if take else ""),
        _stored_id(store, turn_id),
        messages.encode(turn),
        take.claim if take else None,
        life=conversation_records.life(),
        most=settings().memory.max_turns,
    )


async def listed(face: Face, owner: Any) -> list[ConversationRecord]:
    return await face.sync(conversation_records.owned_by, _owner(owner) or "")
