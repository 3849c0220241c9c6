"""The `fleet_test` fixture, and a guard against paying for model calls in tests.

pytest loads this wherever the package is installed, even for a project without Django, so it imports little.
"""

import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import pytest

if TYPE_CHECKING:
    from .testing import RedisServer, ScriptedModel
    from .testing.inline import FleetTest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "live_model: this test may call a model provider that is not on loopback"
    )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _database_is_blocked() -> bool:
    from django.db.backends.base.base import BaseDatabaseWrapper

    return BaseDatabaseWrapper.ensure_connection.__module__.startswith("pytest_django")


def _guarded(item: pytest.Item) -> Generator[None, Any, Any]:
    if "django" not in sys.modules:
        return (yield)
    from .signals import model_call_started, provider_chosen

    refused: list[str] = []
    live = item.get_closest_marker("live_model")

    def refuses(host: str) -> bool:
        if refusing := not (live or _is_loopback(host)):
            refused.append(
                f"This test tried to call the model provider at {host}. Use the fleet_test "
                f"fixture, or mark the test with @pytest.mark.live_model."
            )
        return refusing

    def guard(call: Any, **kwargs: Any) -> None:
        from .testing.isolation import bypass_service

        call.metered = not _database_is_blocked()
        if not live:
            bypass_service(call)
        if refuses(call.request.url.host):
            pytest.fail(refused[-1])

    def guard_server(url: str, **kwargs: Any) -> None:
        from .serving.wire import Refusal

        if refuses(urlsplit(url).hostname or ""):
            raise Refusal(403, "not_permitted", refused[-1])

    model_call_started.connect(guard)
    provider_chosen.connect(guard_server)
    try:
        result = yield
    finally:
        model_call_started.disconnect(guard)
        provider_chosen.disconnect(guard_server)
    if refused:  # A worker turns whatever a handler raises into a failed attempt, which a test may overlook.
        pytest.fail(refused[0], pytrace=False)
    return result


# Unlike a fixture, these also cover the fixtures of wider scopes.
@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, Any, Any]:
    return (yield from _guarded(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, Any]:
    return (yield from _guarded(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, Any, Any]:
    return (yield from _guarded(item))


@pytest.fixture(scope="session")
def fleet_redis(tmp_path_factory: pytest.TempPathFactory) -> Iterator["RedisServer"]:
    """A private Redis for the session. Override it with anything that has a `url` to use another."""
    from .testing import RedisServer

    with RedisServer(tmp_path_factory.mktemp("fleet-redis")) as server:
        yield server


@pytest.fixture(scope="session")
def _fleet_model() -> Iterator["ScriptedModel"]:
    from .testing import ScriptedModel

    with ScriptedModel() as model:
        yield model


@pytest.fixture
def fleet_test(
    request: pytest.FixtureRequest,
    db: None,
    settings: Any,
    fleet_redis: "RedisServer",
    _fleet_model: "ScriptedModel",
) -> Iterator["FleetTest"]:
    """A group of its own, a scripted model, and handlers that run on the test's database connection."""
    from asgiref.sync import SyncToAsync
    from django.db import connections

    from .testing.inline import fleet_test

    _fleet_model.reset()
    live = bool(request.node.get_closest_marker("live_model"))
    # Overrides must be undone in order, so this one goes on the same stack as the test's own.
    with fleet_test(fleet_redis.url, _fleet_model, settings, live=live) as made:
        yield made
    # Async code queries on asgiref's shared thread, whose connection would keep the database from being
    # dropped.
    SyncToAsync.single_thread_executor.submit(connections.close_all).result()
