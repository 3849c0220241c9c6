import json
import math

import pytest
from pydantic import BaseModel

from agentspaces_django import Contribution, Estimate, Retry, agent, current_take, fleet, on_estimate, take
from agentspaces_django.exceptions import InvalidInput, TaskFailed
from tests.support import until


class Reading(BaseModel):
    value: float


def listener(prefix=""):
    @agent
    class Listener:
        heard = []

        @on_estimate(prefix)
        def hear(self, estimate: Estimate):
            self.heard.append(estimate)

    return Listener


def test_returned_contributions_settle_at_their_expected_count(run):
    @agent
    class Sensor:
        @take
        async def sense(self, reading: Reading) -> Contribution:
            return Contribution("load:1", reading.value, expected=2, quiet="1h")

    cls = listener("load:")
    run(Sensor, cls)
    fleet.aggregates.contribute("other", 5, expected=1)
    with pytest.raises(TaskFailed, match="finite number"):
        fleet.call(Reading(value=math.inf), timeout=20)
    fleet.gather(fleet.submit_many([Reading(value=10), Reading(value=30)]), timeout=20)
    [estimate] = until(lambda: cls.heard)
    assert (estimate.id, estimate.mean, estimate.sum, estimate.count) == ("load:1", 20, 40, 2)


def test_a_quiet_epoch_settles_and_does_so_again_with_a_latecomer(run):
    cls = listener()
    run(cls)
    fleet.aggregates.contribute("e", 10, quiet="50ms")
    until(lambda: cls.heard)
    fleet.aggregates.contribute("e", 30)
    until(lambda: len(cls.heard) == 2)
    assert [each.mean for each in cls.heard] == [10, 20]


def test_the_figures_are_exact():
    for value in [1e16, 0.1, 0.2, -1e16, 3]:
        fleet.aggregates.contribute("e", value)
    found = fleet.aggregates.estimate("e")
    assert (found.sum, found.mean, found.min, found.max, found.median) == (3.3, 0.66, -1e16, 1e16, 0.2)
    assert [found.quantile(each) for each in (0, 0.375, 1)] == [-1e16, 0.15, 1e16]
    assert not found.settled
    assert fleet.aggregates.estimate("none") is None


@pytest.mark.parametrize("value", [math.nan, math.inf, 10**400, "3", True, None])
def test_what_is_no_finite_number_is_refused(value):
    with pytest.raises(InvalidInput, match="finite number"):
        fleet.aggregates.contribute("e", value)


def test_a_retried_handler_contributes_once(run):
    @agent
    class Sensor:
        @take
        def sense(self, reading: Reading) -> None:
            fleet.aggregates.contribute("e", reading.value)
            fleet.aggregates.contribute("e", reading.value)
            if current_take().attempt == 1:
                raise Retry(after=0)

    run(Sensor)
    fleet.call(Reading(value=4), timeout=20)
    assert fleet.aggregates.estimate("e").values == [4, 4]


def test_an_epoch_ends_with_its_retention_and_its_name_is_free_again(run, configure):
    configure(RETENTION={"RESULTS": "400ms"}, AGGREGATES={"QUIET": "10ms"})
    run(listener())
    fleet.aggregates.contribute("e", 1)
    until(lambda: fleet.aggregates.estimate("e") is None)
    fleet.aggregates.contribute("e", 2)
    assert fleet.aggregates.estimate("e").values == [2]


async def test_the_tools_give_the_exact_mean(configure):
    configure(CAPABILITY_TOOLS={"AGGREGATE": True}, AGGREGATES={"QUIET": "50ms"})
    tools = fleet.capability_tools()
    assert [each["function"]["name"] for each in await tools.adefinitions()] == [
        "contribute",
        "read_estimate",
    ]
    for value in (10, 30):
        await tools.acall("contribute", json.dumps({"epoch": "e", "value": value}))
    assert "finite number" in await tools.acall("contribute", '{"epoch": "e", "value": NaN}')
    found = json.loads(await tools.acall("read_estimate", '{"epoch": "e"}'))
    assert (found["mean"], found["count"], found["settled"]) == (20, 2, True)
