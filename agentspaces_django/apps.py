import sys
from contextlib import suppress
from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.core.signals import setting_changed
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules

from . import conf, observing, signals
from .checks import problems
from .checks.deploy import risks
from .exceptions import AwaitingApproval
from .observing import logs


class AgentSpacesConfig(AppConfig):
    name = "agentspaces_django"
    verbose_name = "Agent fleet"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        checks.register(problems, "agentspaces")
        checks.register(risks, "agentspaces", deploy=True)
        setting_changed.connect(_on_setting_changed)
        post_migrate.connect(_make_keys, sender=self)
        signals.chores_due.connect(_tend_usage)
        logs.install()
        observing.trace_if_enabled()
        autodiscover_modules("agents")


async def _tend_usage(group: Any, **kwargs: Any) -> None:
    from .usage.chores import tend

    await tend(group)


def _forget_group() -> None:
    # Importing it only to reset it would slow down every management command that migrates.
    if group := sys.modules.get(f"{__package__}.group"):
        group.reset()


def _on_setting_changed(setting: str, **kwargs: Any) -> None:
    if setting == "AGENTSPACES":
        from .agents.registry import registry

        conf.reset()
        observing.trace_if_enabled()
        registry.cache_clear()
        _forget_group()


def _make_keys(using: str, **kwargs: Any) -> None:
    """Keys made here can never be rolled back with some request's transaction."""
    from django.db import connections

    from .models import Fleet
    from .trust import keys, secrets

    if using == secrets.database() and Fleet._meta.db_table in connections[using].introspection.table_names():
        with suppress(AwaitingApproval):
            keys.load_keyring()
        Fleet.start(conf.settings().group)
        _forget_group()
