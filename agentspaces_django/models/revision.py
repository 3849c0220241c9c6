"""Every change to keys or rules changes one row, so a process learns of all of them with one small query."""

import secrets
from typing import Any, ClassVar, Self, TypeVar

from django.db import models, transaction
from django.db.models.signals import class_prepared, post_delete, post_save
from django.dispatch import Signal

M = TypeVar("M", bound=models.Model)

# Sent in the process that made the change: when it is made, and again when it commits.
revised = Signal()


class Revision(models.Model):
    # Random, as a counter would repeat itself after a rollback.
    token = models.CharField(max_length=32)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.token


def revise(using: str, **kwargs: Any) -> None:
    rows, token = Revision.objects.using(using), secrets.token_hex(16)
    if not rows.filter(pk=1).update(token=token):
        rows.update_or_create(pk=1, defaults={"token": token})
    revised.send(Revision)
    transaction.on_commit(lambda: revised.send(Revision), using)


class RevisingQuerySet(models.QuerySet[Any]):
    """These two send no signals."""

    def update(self, **kwargs: Any) -> int:
        count = super().update(**kwargs)
        revise(self.db)
        return count

    def bulk_create(self, *args: Any, **kwargs: Any) -> list[Any]:
        made = super().bulk_create(*args, **kwargs)
        revise(self.db)
        return made


class RevisingManager(models.Manager[M]):
    def get_queryset(self) -> models.QuerySet[M]:
        return RevisingQuerySet(self.model, using=self._db)


class Revising(models.Model):
    objects: ClassVar[RevisingManager[Self]] = RevisingManager()

    class Meta:
        abstract = True


def _watch(sender: type[models.Model], **kwargs: Any) -> None:
    if issubclass(sender, Revising):
        post_save.connect(revise, sender)
        post_delete.connect(revise, sender)


class_prepared.connect(_watch)
