from .conversations import ConversationRecord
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
    "Surface",
    "Token",
    "UsageCursor",
    "UsageRollup",
    "Wrapping",
]
