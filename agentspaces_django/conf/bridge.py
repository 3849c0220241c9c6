"""The section for the Celery bridge."""

from dataclasses import dataclass

from .readers import own_space


@dataclass(frozen=True)
class Bridge:
    space: str = own_space("celery")
