"""Prometheus metrics. They come from Redis and the database, so any process gives the whole fleet's."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .. import status
from ..conf import settings
from ..exceptions import RedisUnavailable
from ..group import connect
from ..space.faces import BLOCKING, block
from ..space.listing import split_topic
from ..usage.public import usage
from . import endings, health

STATES = ("live", "paused", "not permitted", "draining", "down", "retired")
OUTCOMES = ("done", "retried", "failed")
TOKENS = ("input", "output", "cached", "reasoning")

Values = Mapping[Any, float]  # By a tuple of labels.


def _family(kind: Any, name: str, summary: str, labels: str, values: Values) -> Metric:
    family = kind(f"agentspaces_{name}", summary, labels=labels.split())
    for names, value in sorted(values.items()):
        family.add_metric([each.encode(errors="replace").decode() for each in names], value)
    metric: Metric = family
    return metric


def _gauge(name: str, summary: str, values: Values | float, labels: str = "") -> Metric:
    by_labels = values if isinstance(values, Mapping) else {(): values}
    return _family(GaugeMetricFamily, name, summary, labels, by_labels)


def _counter(name: str, summary: str, values: Values, labels: str) -> Metric:
    return _family(CounterMetricFamily, name, summary, labels, values)


def _place(topic: str) -> tuple[str, str]:
    space, type_name, _ = split_topic(topic)
    return space, type_name


def _of_handlers(survey: status.Survey) -> Iterator[Metric]:
    labels = "space type agent method"
    every = survey.handlers + survey.built_in
    handlers = {(each.lane.space, each.lane.type, each.lane.agent, each.lane.method): each for each in every}
    waiting = {names: each.backlog.size for names, each in handlers.items()}
    yield _gauge("tasks_waiting", "Tasks that a handler could take now.", waiting, labels)
    unsifted = {names: each.backlog.unsifted for names, each in handlers.items()}
    yield _gauge("tasks_unsifted", "Entries that a handler's filter has yet to see.", unsifted, labels)
    ages = {names: each.backlog.age or 0 for names, each in handlers.items()}
    yield _gauge("oldest_waiting_seconds", "The age of a handler's oldest waiting task.", ages, labels)
    replicas = {names: each.processes for names, each in handlers.items()}
    yield _gauge("handler_processes", "Processes that run a handler.", replicas, labels)
    states = {(*names, state): each.state == state for names, each in handlers.items() for state in STATES}
    yield _gauge("handler_state", "1 for the state that a handler is in.", states, f"{labels} state")


def _of_tasks(survey: status.Survey) -> Iterator[Metric]:
    # A series that starts at 0 lets `increase` see its first event.
    known = [(h.lane.space, h.lane.type, h.lane.agent) for h in survey.handlers + survey.built_in]
    running = Counter[tuple[str, ...]](dict.fromkeys(known, 0))
    for (topic, agent), count in survey.running.items():
        running[*_place(topic), agent] += count
    yield _gauge("tasks_running", "Tasks that are held now.", running, "space type agent")
    ended = Counter[tuple[str, ...]]({(*names, outcome): 0 for names in known for outcome in OUTCOMES})
    for (topic, agent, outcome), count in endings.totals(block(connect(BLOCKING))).items():
        ended[*_place(topic), agent, outcome] += count
    yield _counter("tasks", "Tasks that have ended, and retries.", ended, "space type agent outcome")
    yield _gauge("dead_letters", "Failed tasks that are kept.", survey.dead_letters)
    draining = sum(each["draining"] for each in survey.processes)
    processes: Values = {("taking",): len(survey.processes) - draining, ("draining",): draining}
    yield _gauge("processes", "Worker processes.", processes, "state")


def _of_models() -> Iterator[Metric]:
    labels = "provider model agent"
    used, currency = usage(by=labels.split()).breakdown, settings().usage.currency
    yield _counter("model_calls", "Calls to models.", {names: u.calls for names, u in used.items()}, labels)
    tokens = {(*names, kind): getattr(u, f"{kind}_tokens") for names, u in used.items() for kind in TOKENS}
    summary = "Tokens. Input includes the cached ones, and output those for reasoning."
    yield _counter("model_tokens", summary, tokens, f"{labels} kind")
    costs = {(*names, currency): float(each.cost) for names, each in used.items()}
    yield _counter("model_cost", "What the calls that had a price cost.", costs, f"{labels} currency")


class FleetCollector(Collector):
    """A project that serves metrics of its own can register this with them."""

    def describe(self) -> list[Metric]:
        """Keeps a registry from collecting as it registers, when Django may not be ready."""
        return []

    def collect(self) -> Iterator[Metric]:
        try:
            survey = status.survey()
            found = [*_of_handlers(survey), *_of_tasks(survey), *_of_models()]
        except RedisUnavailable:
            found = []
        yield _gauge("redis_up", "1 if Redis answers.", bool(found))
        yield from found
        size, age = health.outbox()
        yield _gauge("outbox_entries", "Entries that are committed, and not yet in Redis.", size)
        yield _gauge("outbox_oldest_seconds", "The age of the oldest entry in the outbox.", age)
