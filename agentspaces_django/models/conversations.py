from django.db import models


class ConversationRecord(models.Model):
    """What is known of a conversation without reading it. Its messages are in Redis."""

    digest = models.CharField(max_length=32, primary_key=True, editable=False)
    group = models.CharField(max_length=100)
    name = models.CharField("id", max_length=255)
    owner = models.CharField(max_length=255, blank=True, db_index=True, help_text="A user's primary key.")
    agent = models.CharField(max_length=301, blank=True, help_text="The one that added the latest turn.")
    turns = models.PositiveIntegerField()
    size = models.PositiveBigIntegerField(help_text="In bytes.")
    created = models.DateTimeField()
    updated = models.DateTimeField()
    expires = models.DateTimeField(db_index=True)

    class Meta:
        verbose_name = "conversation"

    def __str__(self) -> str:
        return self.name

    @property
    def id(self) -> str:
        """What `conversation=` takes."""
        return self.name
