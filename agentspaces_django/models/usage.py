"""Prices, budgets, and the durable totals of model calls."""

from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models

from ..conf import settings
from .rules import Rule, _check


def _rate(help_text: str, **options: Any) -> "models.DecimalField[Any, Any]":
    return models.DecimalField(
        max_digits=12, decimal_places=6, validators=[MinValueValidator(0)], help_text=help_text, **options
    )


def plain(number: Decimal) -> str:
    """With no exponent and no trailing zeros."""
    return f"{number.normalize():f}"


class Price(Rule):
    model = models.CharField(
        max_length=200, help_text="The name that callers ask for. A final * matches any ending."
    )
    provider = models.CharField(max_length=100, blank=True, help_text="Empty means every provider.")
    input = _rate("For a million input tokens.")
    cached_input = _rate("For a million that were cached. Empty means as other input.", null=True, blank=True)
    output = _rate("For a million output tokens, reasoning included.", default=0)

    def __str__(self) -> str:
        return f"price of {self.model}{f' at {self.provider}' if self.provider else ''}"

    def clean(self) -> None:
        if "*" in self.model[:-1]:
            raise ValidationError({"model": "* may only come last, as in gpt-4.1*."})
        self._refuse_twin(
            f"There is already a {self}. Change that one.", model=self.model, provider=self.provider
        )


class Budget(Rule):
    class Scope(models.TextChoices):
        GROUP = "group", "The whole group"
        AGENT = "agent", "An agent"
        OWNER = "owner", "An owner"
        TREE = "tree", "A task, with all that it starts"

    class Unit(models.TextChoices):
        MONEY = "money", "Money"
        TOKENS = "tokens", "Tokens, input and output together"

    class Period(models.TextChoices):
        HOUR = "hour", "An hour"
        DAY = "day", "A day"
        WEEK = "week", "A week, from Monday"
        MONTH = "month", "A month"
        TOTAL = "total", "In total"

    scope = models.CharField(max_length=8, choices=Scope, default=Scope.GROUP)
    subject = models.CharField(
        max_length=301,
        blank=True,
        help_text="peer/agent, a user's primary key, or the id of a tree's first task. "
        "Empty gives each of them a budget of this size.",
    )
    amount = models.DecimalField(max_digits=15, decimal_places=4, validators=[MinValueValidator(0)])
    unit = models.CharField(max_length=8, choices=Unit, default=Unit.MONEY)
    period = models.CharField(
        max_length=8, choices=Period, default=Period.MONTH, help_text="A task's budget is always in total."
    )

    def __str__(self) -> str:
        period = {"total": "in total", "hour": "an hour"}.get(self.period, f"a {self.period}")
        return f"budget of {self.worded(self.amount or Decimal(0))} {period} for {self.whose}"

    @property
    def whose(self) -> str:
        if self.scope == self.Scope.GROUP:
            return "the group"
        kind = "task tree" if self.scope == self.Scope.TREE else self.scope
        return f"{kind} {self.subject}" if self.subject else f"each {kind}"

    def worded(self, amount: Decimal) -> str:
        unit = settings().usage.currency if self.unit == self.Unit.MONEY else "tokens"
        return f"{Decimal(amount).normalize():,f} {unit}"

    def clean(self) -> None:
        if self.scope == self.Scope.GROUP and self.subject:
            raise ValidationError({"subject": "A budget for the group has no subject. Leave it empty."})
        if self.scope == self.Scope.AGENT and self.subject:
            peer, slash, agent = self.subject.partition("/")
            if not slash:
                example = f"{settings().peer}/{self.subject}"
                raise ValidationError({"subject": f"Name the agent with its peer, as in {example}."})
            _check(peer, "peer", "subject")
            _check(agent, "agent", "subject")
        if self.scope == self.Scope.TREE:
            self.period = self.Period.TOTAL
        if self.unit == self.Unit.TOKENS and isinstance(self.amount, Decimal) and self.amount % 1:
            raise ValidationError({"amount": "Tokens are whole numbers."})
        self._refuse_twin(
            f"There is already such a budget for {self.whose}. Change that one.",
            scope=self.scope,
            subject=self.subject,
            unit=self.unit,
            period=self.period,
        )


class UsageRollup(models.Model):
    """The calls of one hour that agree in every name. Rows with a `tree` repeat part of those without."""

    digest = models.CharField(max_length=32, primary_key=True)
    group = models.CharField(max_length=100)
    hour = models.BigIntegerField()  # When it began, in seconds since 1970.
    provider = models.CharField(max_length=100)
    model = models.CharField(max_length=200)
    peer = models.CharField(max_length=100)
    agent = models.CharField(max_length=301)
    owner = models.CharField(max_length=255)
    tree = models.CharField(max_length=64)
    calls = models.BigIntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cached_tokens = models.BigIntegerField(default=0)
    reasoning_tokens = models.BigIntegerField(default=0)
    estimated_calls = models.BigIntegerField(default=0)
    unpriced_calls = models.BigIntegerField(default=0)
    # The cost is the sum of these two. SQLite would add decimals as floats.
    millionths = models.BigIntegerField(default=0)
    trillionths = models.BigIntegerField(default=0)
    position = models.BigIntegerField(default=0)  # In Redis's log, of the last call that it holds.

    class Meta:
        verbose_name = verbose_name_plural = "usage"
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["group", "tree", "hour"], name="agentspaces_usage_by_tree"),
            models.Index(fields=["group", "owner", "hour"], name="agentspaces_usage_by_owner"),
        ]

    def __str__(self) -> str:
        return f"{self.calls} calls of {self.model}"


class UsageCursor(models.Model):
    """How far the rollups have read Redis's log. It changes in the same transaction as they do."""

    group = models.CharField(max_length=100, unique=True)
    position = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.group} at {self.position}"
