from .conversations import ConversationRecord
from .documents import DocumentChange, StoredDocument
from .keys import Peer, PeerKey, Secret, Wrapping
from .outbox import OutboxEntry
from .revision import Revision
from .rules import Admission, AllowlistEntry, Fleet, Grant, Operation, Pause, SpaceRule, Surface
from .tokens import Token
from .usage import Budget, Price, UsageCursor, UsageRollup

__all__ = [
    "Admission",
    "AllowlistEntry",
    "Budget",
    "ConversationRecord",
    "DocumentChange",
    "Fleet",
    "Grant",
    "Operation",
    "OutboxEntry",
    "Pause",
    "Peer",
    "PeerKey",
    "Price",
    "Revision",
    "Secret",
    "SpaceRule",
    "StoredDocument",
    "Surface",
    "Token",
    "UsageCursor",
    "UsageRollup",
    "Wrapping",
]
