import os
import signal
import threading

import pytest

from agentspaces_django import fleet
from agentspaces_django.conf import extension
from agentspaces_django.exceptions import NotPermitted, TaskTimeout, Undecided
from agentspaces_django.models import Pause
from agentspaces_django.space.verdicts import TAKE, WRITE
from agentspaces_django.tasks import following
from agentspaces_django.trust import answers, peers
from tests.support import until
from tests.trust.parts import Job, admit, may, reason_of, store, why_waiting

PATH = f"{__name__}.Scripted"


class Scripted:
    """Permits all but what `says` lists: False, an exception to raise, or an event to wait for."""

    def __init__(self):
        self.says, self.asked = {}, []

    def permits(self, peer, agent, operation, scope):
        self.asked.append((peer, agent, operation, scope))
        return self._say((peer, operation))

    def refresh(self):
        self.asked.append("refresh")
        self._say("refresh")

    def _say(self, key):
        said = self.says.get(key, True)
        if isinstance(said, Exception):
            raise said
        return said.wait(30) if isinstance(said, threading.Event) else said


@pytest.fixture
def other(visitor, configure, monkeypatch):
    monkeypatch.setattr(answers, "PATIENCE", 0.1)
    other = visitor()
    configure(AUTHORIZER=PATH)
    admit("authorizer")
    return other


@pytest.fixture
def authorizer(other):
    return extension(PATH)


@pytest.fixture
def gate():
    yield (gate := threading.Event())
    gate.set()


def test_the_authorizer_decides_and_may_change_its_mind(other, authorizer, clerk):
    authorizer.says[other.name, WRITE] = False
    clerk()
    task = other.submit(1, agent="sender")
    assert "the authorizer refuses" in reason_of(task)
    assert {(other.name, "sender", WRITE, "work"), ("local", "clerk", TAKE, "work")} <= set(authorizer.asked)

    authorizer.says = {}
    assert task.retry() and task.result(10) == 1
    authorizer.says["local", TAKE] = False
    until(lambda: not may("local/clerk"))
    task = fleet.submit(Job(n=2))
    assert "the authorizer refuses" in why_waiting(task)
    authorizer.says = {}
    assert task.result(10) == 2


def test_it_cannot_admit_a_revoked_peer(other):
    assert may(other.name)
    peers.set_revoked(other.peer, True)
    assert not may(other.name)


def test_outside_a_worker_an_answer_lapses(authorizer):
    for n in range(20):
        fleet.submit(Job(n=n), space="work")
    assert authorizer.asked.count(("local", None, WRITE, "work")) < 5
    authorizer.says["local", WRITE] = False
    until(lambda: not may("local", WRITE), 3)

    with pytest.raises(NotPermitted, match="the authorizer refuses"):
        fleet.submit(Job(n=1), space="work")


def test_a_failure_keeps_the_last_answer_and_undecided_withdraws_it(authorizer):
    assert may("local")
    authorizer.says["local", TAKE] = OSError("down")
    store().keyring.expire()
    assert may("local") and authorizer.asked.count(("local", None, TAKE, "work")) >= 2

    authorizer.says["local", TAKE] = Undecided("its pass has run out")
    store().keyring.expire()
    with pytest.raises(Undecided, match="its pass has run out"):
        may("local")


@pytest.mark.parametrize("where", [None, "n > 0"])
@pytest.mark.parametrize("slow", [False, True])
def test_an_entry_that_it_cannot_judge_waits_and_blocks_nothing(other, authorizer, clerk, gate, slow, where):
    authorizer.says[other.name, WRITE] = gate if slow else OSError("down")
    task = other.submit(1)
    seen = clerk(where=where)

    assert fleet.call(Job(n=2), 10) == 2
    assert seen == [2]
    authorizer.says = {}
    gate.set()
    assert task.result(10) == 1


def test_raw_takes_and_reads_pass_over_what_it_cannot_judge(other, authorizer):
    authorizer.says[other.name, WRITE] = OSError("down")
    task, space = other.submit(1), fleet.space("work")
    space.write(Job(n=2))

    assert space.read_all(Job) == [Job(n=2)]
    assert space.take(Job).entry.n == 2
    assert task.status() == "queued"


def test_a_caller_waits_for_a_result_that_it_cannot_judge(other, authorizer):
    authorizer.says[other.name, TAKE] = OSError("down")
    task = fleet.submit(Job(n=1), space="work")
    other.answer()

    assert "The authorizer cannot say" in why_waiting(task)
    authorizer.says = {}
    assert task.result(5) == 7


def test_a_watcher_waits_for_a_result_that_it_cannot_judge(other, authorizer, monkeypatch):
    monkeypatch.setattr(following, "RECHECK", 0.05)
    authorizer.says[other.name, TAKE] = OSError("down")
    task = fleet.submit(Job(n=1), space="work")
    other.answer()

    with pytest.raises(TaskTimeout):
        list(task.events(timeout=0.3))
    authorizer.says = {}
    assert [each.data for each in task.events(timeout=5) if each.type == "result"] == [7]


def test_an_agent_that_it_cannot_judge_waits_and_is_no_tool(authorizer, clerk):
    authorizer.says["local", TAKE] = OSError("down")
    clerk()
    task = fleet.submit(Job(n=1))

    assert "The authorizer cannot say" in why_waiting(task)
    assert fleet.tools().definitions() == []
    authorizer.says = {}
    assert task.result(10) == 1


def test_one_that_hangs_delays_no_other_rule(authorizer, clerk, gate):
    clerk()
    assert fleet.call(Job(n=1), 10) == 1
    authorizer.says = dict.fromkeys(["refresh", ("local", TAKE), ("local", WRITE)], gate)
    authorizer.asked.clear()
    until(lambda: "refresh" in authorizer.asked and len(set(authorizer.asked)) > 1)

    assert fleet.call(Job(n=2), 10) == 2
    Pause.objects.create()
    until(lambda: store().keyring.trust.rules.pauses("local/clerk", "work"), 2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_from_a_worker_keeps_its_own_rules_fresh(authorizer, clerk):
    clerk()
    assert may("local")
    with store().keyring._lock:  # As if the watcher were reading just then.
        if not (child := os.fork()):
            try:
                signal.alarm(10)
                authorizer.says["local", TAKE] = False
                until(lambda: not may("local"), 5)
                os._exit(0)
            finally:
                os._exit(1)

    assert os.waitpid(child, 0)[1] == 0
