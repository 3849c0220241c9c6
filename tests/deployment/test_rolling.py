"""Two releases of an agent, in real workers, while both releases of its callers submit."""

from dataclasses import make_dataclass

import pytest

from agentspaces_django import fleet, status
from tests.deployment.load import Load
from tests.support import until

pytestmark = pytest.mark.slow

OldOrder = make_dataclass("Order", [("number", int), ("size", int)])
NewOrder = make_dataclass("Order", [("number", int), ("size", int), ("note", str)])
Refund = make_dataclass("Refund", [("number", int)])


def entry(number):
    if number % 7 == 0:
        return Refund(number)
    return NewOrder(number, number % 10, "fragile") if number % 3 == 0 else OldOrder(number, number % 10)


def expected(number, release):
    said, size = {"release": release, "number": number}, number % 10
    if release == "old":
        assert number % 7 and size < 9
        return said | {"by": "lorry" if size > 2 else "post"}
    if number % 7 == 0:
        return said | {"by": "refund"}
    return said | {"by": "lorry" if size > 5 else "post", "note": "none" if number % 3 else "fragile"}


def test_a_rolling_deploy_loses_nothing(configure, celery):
    configure(WORKER={"DRAIN_TIMEOUT": 0.05})  # Shorter than the old handler, so that work is handed back.

    def start(release):
        env = {"DJANGO_SETTINGS_MODULE": "tests.deployment.project.settings", "TEST_RELEASE": release}
        return celery(env=env, wait=False)

    old = [worker.wait() for worker in [start("old"), start("old")]]
    with Load(entry).running() as load:
        until(load.grown_by(20))
        for leaving in old:
            start("new").wait()
            until(load.grown_by(20))
            leaving.stop()
        until(load.grown_by(10))

    tasks = load.tasks
    results = dict(zip(tasks, fleet.gather(tasks.values(), 30), strict=True))
    assert results == {number: expected(number, result["release"]) for number, result in results.items()}
    assert {result["release"] for result in results.values()} == {"old", "new"}
    assert (load.refusals, status.dead_letters()) == ([], [])
