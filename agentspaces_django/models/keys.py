import re

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from .revision import Revising


def is_public_key(text: str) -> bool:
    from nacl.bindings import crypto_core_ed25519_is_valid_point

    is_hex = bool(re.fullmatch(r"[0-9a-f]{64}", text))
    return is_hex and crypto_core_ed25519_is_valid_point(bytes.fromhex(text))


def validate_public_key(text: str) -> None:
    if not is_public_key(text):
        raise ValidationError(
            "This is not an Ed25519 public key, which is 64 hexadecimal digits. Copy it from the peer's log."
        )


class Peer(Revising):
    """A deployment. The fleet accepts what its approved keys sign."""

    name = models.CharField(
        max_length=100,
        unique=True,
        validators=[RegexValidator(r"\A\w[\w.\-]*\Z", "Use letters, digits, '_', '-' and '.'.")],
        help_text='Its AGENTSPACES["PEER"].',
    )
    revoked = models.BooleanField(
        default=False, help_text="Nothing that it has signed is accepted, and its workers stop."
    )
    token = models.TextField(blank=True, editable=False, help_text="What it last showed the authorizer.")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ("add", "change", "view")

    def __str__(self) -> str:
        return self.name


class Secret(Revising):
    """A random key. It is stored only as its wrappings."""

    class Purpose(models.TextChoices):
        CONTENT = "content"
        DIGEST = "digest"
        SIGNING = "signing"

    purpose = models.CharField(max_length=16, choices=Purpose)
    # Unique, so that of two processes which make the first key at once, one fails.
    name = models.CharField(max_length=64, unique=True)
    active_from = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class PeerKey(Revising):
    class State(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        REVOKED = "revoked"

    peer = models.ForeignKey(Peer, models.CASCADE, related_name="keys")
    public_key = models.CharField(
        max_length=64,
        unique=True,
        validators=[validate_public_key],
        error_messages={"unique": "This key is already registered."},
        help_text="Ed25519, in hexadecimal. The peer logs it while it waits for approval.",
    )
    state = models.CharField(max_length=16, choices=State, default=State.PENDING)
    secret = models.OneToOneField(
        Secret,
        models.PROTECT,
        null=True,
        blank=True,
        editable=False,
        help_text="Its private half, unless the peer has a PEER_KEY of its own.",
    )
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ("add", "change", "view")

    def __str__(self) -> str:
        return f"key {self.public_key[:16]} of {self.peer}"


class Wrapping(Revising):
    """A secret, encrypted under one SECRET_KEY, or to one key of a peer that lacks SECRET_KEY."""

    secret = models.ForeignKey(Secret, models.CASCADE, related_name="wrappings")
    recipient = models.ForeignKey(PeerKey, models.CASCADE, null=True, blank=True)
    wrapped = models.TextField()
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"wrapping {self.pk} of {self.secret}"
