from .conversations import ConversationRecord
from .keys import Peer, Secret, Wrapping
from .outbox import OutboxEntry
from .tokens import Token

__all__ = ["ConversationRecord", "OutboxEntry", "Peer", "Secret", "Token", "Wrapping"]
