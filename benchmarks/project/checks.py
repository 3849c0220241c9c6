"""Takes the grant checks out of this process, to have something to compare with. No setting does that."""

from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from agentspaces_django.runtime import taker
from agentspaces_django.space.keyring import Keyring
from agentspaces_django.space.store import Store
from agentspaces_django.tasks import sending

_patches = ExitStack()


async def _yes(*args: Any) -> bool:
    return True


async def _result_space(store: Store, handler: Any) -> Any:
    return handler.result_space


def set_checks(on: bool) -> None:
    _patches.close()
    if not on:
        for owner, name, stand_in in [
            (Store, "check_writer", _yes),
            (sending, "_check_grants", _yes),
            (taker.Taker, "_may_take", _yes),
            (taker, "result_space_of", _result_space),
            (Keyring, "is_stale", lambda keyring: False),
            (Keyring, "refresh", lambda *args: None),
        ]:
            _patches.enter_context(patch.object(owner, name, stand_in))
