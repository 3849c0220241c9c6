from .conversations import ConversationRecord
from .keys import Peer, PeerKey, Secret, Wrapping
from .outbox import OutboxEntry
from .revision import Revision
from .rules import Admission, AllowlistEntry, Fleet, Grant, Operation, Pause, SpaceRule, Surface
from .tokens import Token

__all__ = [
    "Admission",
    "AllowlistEntry",
    "ConversationRecord",
    "Fleet",
    "Grant",
    "Operation",
    "OutboxEntry",
    "Pause",
    "Peer",
    "PeerKey",
    "Revision",
    "Secret",
    "SpaceRule",
    "Surface",
    "Token",
    "Wrapping",
]
