from .keys import Peer, Secret, Wrapping
from .outbox import OutboxEntry
from .tokens import Token

__all__ = ["OutboxEntry", "Peer", "Secret", "Token", "Wrapping"]
