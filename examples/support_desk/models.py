from django.conf import settings
from django.db import models


class Order(models.Model):
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    item = models.CharField(max_length=100)
    price = models.DecimalField(max_digits=8, decimal_places=2)
    # The idempotency key of the one tool call that may refund it.
    refund_key = models.CharField(max_length=200, blank=True)

    def __str__(self) -> str:
        return f"{self.item}, ${self.price}"


class Ticket(models.Model):
    class State(models.TextChoices):
        OPEN = "open"
        ANSWERED = "answered"
        CLOSED = "closed"
        ESCALATED = "escalated"

    order = models.ForeignKey(Order, models.CASCADE)
    text = models.TextField(max_length=4000)
    task = models.CharField(max_length=100, blank=True)
    topic = models.CharField(max_length=20, blank=True)
    reply = models.TextField(blank=True)
    state = models.CharField(max_length=20, choices=State, default=State.OPEN)

    def __str__(self) -> str:
        return f"Ticket {self.pk}"


class Payout(models.Model):
    """The payment provider's own books. Only `payments` writes here."""

    key = models.CharField(max_length=200, unique=True)
    amount = models.DecimalField(max_digits=8, decimal_places=2)

    def __str__(self) -> str:
        return f"${self.amount}"
