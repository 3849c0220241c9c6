from django.db import models


class OutboxEntry(models.Model):
    """A sealed entry that was written inside a transaction, and has yet to reach Redis."""

    group = models.CharField(max_length=100)
    entry_id = models.CharField(max_length=32, db_index=True)
    envelope = models.BinaryField()
    blob = models.BinaryField(default=b"")
    owed = models.BooleanField()
    digest = models.CharField(max_length=32, blank=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "outbox entries"

    def __str__(self) -> str:
        return self.entry_id
