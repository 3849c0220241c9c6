from django.conf import settings
from django.db import models


class Token(models.Model):
    """A bearer token, of which only a hash is kept."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="agentspaces_tokens")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    name = models.CharField(
        max_length=100, blank=True, help_text="What it is for, such as a script or a laptop."
    )
    created = models.DateTimeField(auto_now_add=True)
    expires = models.DateTimeField(null=True, blank=True, help_text="Empty means never.")

    def __str__(self) -> str:
        return self.name or f"token {self.pk}"
