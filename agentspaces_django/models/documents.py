"""The embedded vector store's tables."""

from django.db import models


class StoredDocument(models.Model):
    """Never changed: a replacement is a new row, so a process catches up by reading on from an id."""

    group = models.CharField(max_length=100)
    key = models.CharField(max_length=255)
    embedder = models.CharField(max_length=255)
    metadata = models.JSONField()
    vector = models.BinaryField()  # Little-endian float32.
    text = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["group", "key"], name="agentspaces_document_key")]
        indexes = [models.Index(fields=["group", "embedder", "id"], name="agentspaces_document_order")]

    def __str__(self) -> str:
        return self.key


class DocumentChange(models.Model):
    """One write to the documents. Each group also has a row with no token, which writers lock."""

    group = models.CharField(max_length=100)
    # Random, as an id may be used again after a rollback.
    token = models.CharField(max_length=32, blank=True)
    removed = models.JSONField(default=list)  # Ids of StoredDocument.

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["group", "token"], name="agentspaces_change_token")]
        indexes = [models.Index(fields=["group", "id"], name="agentspaces_change_order")]

    def __str__(self) -> str:
        return self.token
