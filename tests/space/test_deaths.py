"""Who pays when a process dies. The real scripts run here on a clock that the test sets."""

import secrets
import time
from itertools import count
from typing import NamedTuple

import msgpack
import pytest

from agentspaces_django.space.scripts import script

BEAT = 300
KEEP = {"results": 60_000, "dead_letters": 60_000, "tokens": 60_000, "lanes": 60_000}


class Job(NamedTuple):
    lasts: int  # Milliseconds, from when the job that it awaits has ended.
    kills: bool = False
    parent: str | None = None
    awaits: str | None = None


POISON, SHORT, LONG = Job(600, kills=True), Job(900), Job(15_000)


class Host:
    """Runs one process at a time, and replaces it when it dies."""

    def __init__(self, redis):
        self.redis, self.prefix = redis, f"{{deaths-{secrets.token_hex(4)}}}:"
        self.now, self.attempts, self.deaths = int(time.time() * 1000), 3, 0
        self.jobs, self.running = {}, {}
        self._scripts, self._names = {}, (f"process-{n}" for n in count())
        self.process = next(self._names)

    def call(self, name, **args):
        if name not in self._scripts:
            source = script(name).source.replace("call('TIME')", "args.clock")
            self._scripts[name] = self.redis.register_script(source)
        args |= {"clock": [self.now // 1000, self.now % 1000 * 1000], "keep": KEEP}
        return self._scripts[name]([self.prefix], [msgpack.packb(args, use_bin_type=False), "0"])

    def submit(self, **jobs):
        self.jobs |= jobs
        for name, job in jobs.items():
            entry = {"id": name, "envelope": "", "topic": "work:Job", "owed": True}
            self.call("write", entries=[entry | ({"parent": job.parent} if job.parent else {})])

    def record(self, name):
        return msgpack.unpackb(self.redis.get(f"{self.prefix}r:{name}"))

    def spent(self):
        return {name: spent for name in self.jobs if (spent := self.record(name).get("spent"))}

    def beat(self, after=BEAT):
        self.now += after
        while self.call("beat", process=self.process, reap=True)[1]:
            pass

    def claim(self):
        more, lane = True, {"topic": "work:Job", "queues": ["work:Job"], "lane": "lane", "agent": "agent"}
        while more:
            token = secrets.token_hex(4)
            terms = {"count": 100, "lease": 10**8, "attempts": self.attempts, "token": token}
            more, claims = self.call("claim", holder=self.process, bell="topic:work:Job", **lane, **terms)
            self.running |= {row[0].decode(): (token, self.now) for row in claims}

    def die(self):
        self.deaths, self.running, self.process = self.deaths + 1, {}, next(self._names)
        self.beat()
        self.beat(1500)

    def is_open(self, name):
        return self.record(name)["state"] in ("queued", "delayed", "running")

    def tick(self):
        self.claim()
        self.beat()
        for name, (token, began) in list(self.running.items()):
            job = self.jobs[name]
            if job.awaits and self.is_open(job.awaits):
                self.running[name] = token, self.now
            elif self.now - began >= job.lasts:
                if job.kills:
                    return self.die()
                assert self.call("complete", takes=[{"id": name, "token": token, "outputs": []}]) == [b"ok"]
                del self.running[name]
        return None

    def finish(self):
        """The dead letters, once every job has ended."""
        for _ in range(3000):
            if not self.redis.exists(f"{self.prefix}log:work:Job"):
                return {name for name in self.jobs if self.record(name)["state"] == "failed"}
            self.tick()
        raise AssertionError(f"Still open: {list(filter(self.is_open, self.jobs))}")


@pytest.fixture
def host(shared_redis):
    return Host(shared_redis.client)


def many(name, number, job):
    return {f"{name}{n}": job for n in range(number)}


def test_a_task_that_is_alone_pays_for_each_death(host):
    host.submit(poison=POISON)

    assert host.finish() == {"poison"}
    assert (host.deaths, host.record("poison")["cause"]) == (3, "death")


@pytest.mark.parametrize(("attempts", "deaths"), [(1, 3), (3, 5)])
@pytest.mark.parametrize("first", [True, False])
def test_in_company_it_costs_two_more_deaths_and_no_one_else_pays(host, attempts, deaths, first):
    host.attempts, jobs = attempts, [("poison", POISON), ("short", SHORT), ("long", LONG)]
    host.submit(**dict(jobs if first else jobs[::-1]))

    assert host.finish() == {"poison"}
    assert (host.spent(), host.deaths) == ({"poison": attempts}, deaths)


def test_a_crowd_too_large_for_one_burial_is_narrowed_down(host):
    host.attempts = 1
    host.submit(**many("short", 120, SHORT), poison=POISON, **many("long", 130, LONG))

    assert host.finish() == {"poison"}
    assert host.deaths <= 6


def test_a_crowd_that_dies_once_pays_nothing_and_restarts_together(host):
    host.attempts = 1
    host.submit(**many("long", 201, LONG))
    host.tick()

    host.die()
    host.claim()

    assert (len(host.running), host.spent()) == (201, {})


@pytest.mark.parametrize("attempts", [1, 3])
def test_several_poison_tasks_are_each_found(host, attempts):
    host.attempts, poison = attempts, many("poison", 12, POISON)
    host.submit(**many("long", 3, LONG), **poison, **many("short", 3, SHORT))

    assert host.finish() == set(poison)


def test_a_long_task_outlasts_one_poison_task_after_another(host):
    host.submit(long=Job(100_000))
    for number in range(8):
        host.submit(**{f"poison{number}": POISON})
        while host.is_open(f"poison{number}"):
            host.tick()

    assert host.deaths > 25
    assert "long" not in host.finish()


@pytest.mark.parametrize("depth", [1, 8])
def test_a_poison_child_does_not_take_its_waiting_ancestors(host, depth):
    host.attempts = 1
    for level in range(depth):
        host.submit(
            **{f"t{level}": Job(0, parent=f"t{level - 1}" if level else None, awaits=f"t{level + 1}")}
        )
    host.submit(**{f"t{depth}": POISON._replace(parent=f"t{depth - 1}")})

    assert host.finish() == {f"t{depth}"}


def test_a_poison_parent_does_not_take_its_child(host):
    host.submit(parent=POISON, child=LONG._replace(parent="parent"))

    assert host.finish() == {"parent"}
    assert host.spent() == {"parent": 3}


def test_a_suspect_does_not_keep_its_suspect_descendants_waiting(host):
    host.submit(top=LONG, middle=LONG._replace(parent="top"), bottom=LONG._replace(parent="middle"))
    for _ in range(2):
        host.tick()
        host.die()

    host.claim()

    assert set(host.running) == {"top", "middle", "bottom"}


def test_a_suspect_that_outlives_its_trial_is_cleared(host):
    host.attempts = 1
    host.submit(one=LONG, other=LONG)
    for _ in range(2):
        host.tick()
        host.die()
    host.claim()
    assert len(host.running) == 1

    for _ in range(16):
        host.tick()
    host.die()
    host.claim()

    assert (len(host.running), host.spent()) == (2, {})


def test_deaths_that_no_one_pays_for_are_capped(host):
    host.submit(one=LONG, other=LONG)

    while host.is_open("one") and host.deaths < 30:
        for _ in range(3):  # Long enough for any trial to end.
            host.claim()
            host.beat(3 * max(host.record(name).get("trial", 0) for name in host.jobs) + BEAT)
        for name in host.jobs:  # Or each trial would be several times the last.
            record = host.record(name) | {"began": host.now}
            host.redis.set(f"{host.prefix}r:{name}", msgpack.packb(record))
        host.die()

    assert (host.deaths, host.finish()) == (25, {"one", "other"})


def test_nothing_of_the_trials_is_left(host):
    host.submit(poison=POISON, **many("short", 9, SHORT))
    host.finish()
    host.call("leave", process=host.process)

    lasting = [key for key in host.redis.keys(f"{host.prefix}*") if host.redis.pttl(key) < 0]
    assert {key.decode().removeprefix(host.prefix) for key in lasting} == {"meta", "sequence", "dead"}
