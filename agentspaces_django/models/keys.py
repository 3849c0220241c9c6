from django.db import models


class Peer(models.Model):
    """A deployment whose signature the fleet accepts."""

    name = models.CharField(max_length=100, unique=True)
    public_key = models.CharField(max_length=64, help_text="Ed25519, in hexadecimal.")
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Secret(models.Model):
    """A random key. It is stored only as its wrappings."""

    class Purpose(models.TextChoices):
        CONTENT = "content"
        SIGNING = "signing"

    purpose = models.CharField(max_length=16, choices=Purpose, unique=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.purpose} key"


class Wrapping(models.Model):
    """A secret, encrypted under one SECRET_KEY."""

    secret = models.ForeignKey(Secret, models.CASCADE, related_name="wrappings")
    wrapped = models.TextField()
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"wrapping {self.pk} of the {self.secret}"
