"""Stands for a payment provider. Like a real one, it pays once for each idempotency key."""

from decimal import Decimal

from .models import Payout


def pay(amount: Decimal, idempotency_key: str) -> Payout:
    return Payout.objects.get_or_create(key=idempotency_key, defaults={"amount": amount})[0]
