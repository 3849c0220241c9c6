"""Which conversation a chat belongs to."""

from typing import Protocol

from ..conf import settings
from ..runtime.take import Take


class ConversationResolver(Protocol):
    def resolve(self, conversation: str | None, take: Take | None) -> str | None:
        """The conversation's id, or None for no memory. `conversation` is what the chat was given."""


class Configured:
    """The id that was given, or else the one that MEMORY['CONVERSATION_ID'] names."""

    def resolve(self, conversation: str | None, take: Take | None) -> str | None:
        if conversation is not None or take is None:
            return conversation
        return {"take": take.id, "agent": take.agent}.get(settings().memory.conversation_id)
