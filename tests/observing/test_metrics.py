import sys
import threading

from django.test import Client
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel
from redis import Redis

from agentspaces_django import Fail, agent, fleet, take
from agentspaces_django.conf import settings
from agentspaces_django.observing.metrics import FleetCollector
from tests.support import until

URL = "/agentspaces/api/metrics/"


class Job(BaseModel):
    do: str


def scrape(client):
    answer = client.get(URL)
    assert answer.status_code == 200
    samples = [each for family in text_string_to_metric_families(answer.text) for each in family.samples]

    def value(name, **labels):
        named = [each for each in samples if each.name == f"agentspaces_{name}"]
        [sample] = [each for each in named if labels.items() <= each.labels.items()]
        return sample.value

    return value


def test_the_figures_are_those_of_the_fleet(run, monitor, model):
    gate, odd = threading.Event(), 'a "model"\n{x="1"} 2'

    @agent
    class Doer:
        @take(concurrency=1)
        def do(self, job: Job) -> None:
            if job.do == "fail":
                raise Fail("no")
            fleet.chat("Hi", model=odd) if job.do == "chat" else gate.wait(30)

    run(Doer)
    assert scrape(monitor)("tasks_total", outcome="failed", type="Job") == 0
    model.reply("One", "Two")
    fleet.gather(
        fleet.submit_many(Job(do=each) for each in ["chat", "chat", "fail"]), 20, return_exceptions=True
    )
    held = fleet.submit_many([Job(do="wait")] * 3)
    until(lambda: held[0].status() == "running")

    value, mine = scrape(monitor), {"agent": "local/doer", "space": "work", "type": "Job"}
    gate.set()
    assert [value("tasks_total", outcome=each, **mine) for each in ("done", "failed")] == [2, 1]
    assert [value(each, **mine) for each in ("tasks_waiting", "tasks_running")] == [2, 1]
    assert value("oldest_waiting_seconds", **mine) > 0
    assert value("handler_state", state="live", **mine) == value("processes", state="taking") == 1
    assert value("dead_letters") == value("redis_up") == 1
    assert value("model_calls_total", model=odd, agent="local/doer") == 2
    assert value("model_tokens_total", kind="input") == fleet.usage().input_tokens


def test_counts_outlive_the_tallies_and_take_each_once(monitor, shared_redis):
    with Redis.from_url(shared_redis.url) as redis:
        period = redis.time()[0] // 10
        names = [f"as:{{{settings().group}}}:tallies:{period - ago}" for ago in (0, 1, 300)]
        for name in names:
            redis.hset(name, "work:Job local/doer done", 5)
        assert [scrape(monitor)("tasks_total") for _ in range(2)] == [15, 15]
        redis.delete(*names[1:])
    assert scrape(monitor)("tasks_total") == 15


def test_only_those_who_may_see_the_fleet_get_them(stranger):
    assert (Client().get(URL).status_code, stranger.get(URL).status_code) == (401, 403)


def test_an_outage_is_a_figure(own_redis, monitor):
    own_redis.stop()
    value = scrape(monitor)
    assert (value("redis_up"), value("outbox_entries")) == (0, 0)


def test_prometheus_gets_the_format_that_it_asks_for(monitor):
    answer = monitor.get(URL, headers={"Accept": "application/openmetrics-text;version=1.0.0"})
    assert answer.text.endswith("# EOF\n")


def test_a_project_can_serve_them_with_its_own():
    registry = CollectorRegistry()
    registry.register(FleetCollector())
    assert registry.get_sample_value("agentspaces_redis_up") == 1


def test_without_the_extra_the_answer_names_it(monitor, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    answer = monitor.get(URL)
    assert answer.status_code == 501
    assert "agentspaces-django[prometheus]" in answer.text
