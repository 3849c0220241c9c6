"""Random sequences of operations, on Redis and on a model, which must agree after each."""

import time
from contextlib import contextmanager, nullcontext, suppress
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pydantic import BaseModel

from agentspaces_django import Entries, Tagged, fleet
from agentspaces_django.exceptions import KeyConflict, LeaseLost, lease_lost
from agentspaces_django.group import connect
from agentspaces_django.space import takes
from agentspaces_django.space.faces import BLOCKING, block

from . import model


class Crate(BaseModel):
    n: int


numbers = st.integers(0, 3)
tag_sets = st.sampled_from([{}, {"colour": "red"}, {"colour": "blue"}])
contents = st.tuples(numbers, tag_sets)
filters = st.sampled_from([(None, None), (2, None), (None, {"colour": "red"}), (1, {"colour": "blue"})])
picks = st.integers(0, 50)
fields = st.sampled_from(["a", "b"])

with_entries = precondition(lambda self: self.model.entries)
with_holders = precondition(lambda self: self.holders)


def arguments(least, tags):
    return {"where": None if least is None else f"n >= {least}", "tags": tags}


class SpaceAndModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.store, self.space, self.model = block(connect(BLOCKING)), fleet.space("work"), model.Space()
        self.holders = []  # Former ones stay, to try their luck.
        self.settled = set()
        self.resending = False
        cursor = None
        while cursor != b"0":
            cursor, _ = block(self.store.link.call("purge", {"cursor": cursor or "0"}))

    @contextmanager
    def network(self):
        """While `resending`, the first reply to every script is lost."""
        send = self.store.link._send

        async def send_twice(*command):
            await send(*command)
            return await send(*command[:-1], b"1")

        with patch.object(self.store.link, "_send", send_twice) if self.resending else nullcontext():
            yield

    def as_holder(self, pick, action, effect):
        """The current holder's action has its effect. Anyone else's is refused."""
        current = [each for each in self.holders if each[1].holder is each[0]]
        among = current if current and pick % 3 else self.holders
        held, entry = among[-1 - pick % len(among)]
        if entry.holder is held:
            with self.network():
                outcome = action(held)
            effect(entry, outcome)
            if entry.holder is not held:
                self.settled.add(held)
        else:
            # Redis cannot tell a resent repeat of a holder's ending from the resent original.
            ambiguous = self.resending and held in self.settled
            with suppress(LeaseLost) if ambiguous else pytest.raises(LeaseLost), self.network():
                action(held)

    def pick(self, pick, *preferred):
        among = (pick % 3 and self.model.matching(preferred)) or self.model.entries
        return among[pick % len(among)]

    @initialize(resending=st.booleans(), first=st.lists(contents, min_size=2, max_size=4))
    def begin(self, resending, first):
        self.resending = resending
        for each in first:
            self.write(each)

    @rule(content=contents)
    def write(self, content):
        n, tags = content
        with self.network():
            self.model.add(self.space.write(Crate(n=n), tags=tags).id, n, tags)

    @rule(content=contents, key=st.sampled_from(["x", "y"]))
    def submit_with_a_key(self, content, key):
        (n, tags), first = content, self.model.keys.get(key)
        conflicts = first and (first.n, first.tags) != content
        with pytest.raises(KeyConflict) if conflicts else nullcontext(), self.network():
            task = fleet.submit(Crate(n=n), space="work", tags=tags, key=key)
            self.model.keys[key] = first or self.model.add(task.id, n, tags)
            assert task.id == self.model.keys[key].id

    def expect_take(self, wanted, lease):
        held = self.space.take(Crate, lease=lease, **arguments(*wanted))
        entry = next(iter(self.model.matching(["queued"], *wanted)), None)
        assert (held and (held.id, held.entry.n, held.tags, held.attempt)) == (
            entry and (entry.id, entry.n, entry.tags, entry.attempt)
        )
        if held:
            assert held._claim.journaled or not entry.journal
            entry.take(held)
            self.holders.append((held, entry))
        return entry

    @rule()
    def take(self):
        self.take_filtered((None, None))

    @rule(wanted=filters)
    def take_filtered(self, wanted):
        with self.network():
            self.expect_take(wanted, "10m")

    @rule(wanted=filters)
    def take_and_let_the_lease_run_out(self, wanted):
        if entry := self.expect_take(wanted, "1ms"):
            time.sleep(0.003)
            with pytest.raises(LeaseLost):
                entry.holder.renew()
            entry.spend()

    @with_holders
    @rule(pick=picks)
    def renew(self, pick):
        # It never shortens a lease.
        self.as_holder(pick, lambda held: held.renew("1ms"), lambda entry, _: None)

    @with_holders
    @rule(pick=picks)
    def release(self, pick):
        self.as_holder(pick, lambda held: held.release(), lambda entry, _: entry.leave("queued"))

    @with_holders
    @rule(pick=picks, verdict=st.sampled_from(["retry", "fail"]), delay=st.sampled_from([0, 0, 600]))
    def give_up(self, pick, verdict, delay):
        def release(held):
            outcome = takes.Release(held._claim, verdict, delay, takes.Failure("no", "no"), ("b",))
            [reply] = block(takes.release(self.store, [outcome]))
            if reply != "ok":
                raise lease_lost(held.id, reply)

        def effect(entry, _):
            entry.journal.pop("b", None)
            entry.spend("delayed" if delay else "queued", last=verdict == "fail")

        self.as_holder(pick, release, effect)

    @rule(fresh=st.booleans())
    def fail_with_a_journal_and_retry(self, fresh):
        """Chance would seldom put these in this order."""
        if entry := self.expect_take((None, None), "10m"):
            claim, entry.journal["a"] = entry.holder._claim, b"kept"
            block(self.store.journals.write(claim, {"a": b"kept"}))
            assert block(takes.release(self.store, [takes.Release(claim, "fail")])) == ["ok"]
            self.settled.add(entry.holder)
            entry.spend(last=True)
            assert fleet.task(entry.id).retry(fresh=fresh) and self.model.retry(entry, fresh)

    @with_holders
    @rule(pick=picks, outputs=st.lists(contents, max_size=2))
    def complete(self, pick, outputs):
        def effect(entry, _):
            ids = block(self.store.poll([entry.id]))[0].answers
            written = [self.model.add(id, *each) for id, each in zip(ids, outputs, strict=False)]
            entry.complete([Crate(n=n) for n, _ in outputs], written)

        result = Entries(*(Tagged(Crate(n=n), **tags) for n, tags in outputs))
        self.as_holder(pick, lambda held: held.complete(result), effect)

    @with_holders
    @rule(pick=picks, values=st.dictionaries(fields, st.binary(max_size=4), min_size=1))
    def write_the_journal(self, pick, values):
        self.as_holder(
            pick,
            lambda held: block(self.store.journals.write(held._claim, values)),
            lambda entry, _: entry.journal.update(values),
        )

    @with_holders
    @rule(pick=picks)
    def read_the_journal(self, pick):
        self.as_holder(pick, self.journal_of, lambda entry, _: None)

    def journal_of(self, held):
        found = {key: block(self.store.journals.read(held._claim, key)) for key in ("a", "b")}
        return {key: value for key, value in found.items() if value is not None}

    @with_entries
    @rule(pick=picks)
    def cancel(self, pick):
        entry = self.pick(pick, "done", "delayed")
        ambiguous = self.resending and entry.state == "cancelled"
        with self.network():
            assert fleet.task(entry.id).cancel() == entry.cancel() or ambiguous

    @with_entries
    @rule(pick=picks, fresh=st.booleans())
    def retry(self, pick, fresh):
        entry = self.pick(pick, "failed")
        with self.network():
            assert fleet.task(entry.id).retry(fresh=fresh) == self.model.retry(entry, fresh)

    @rule(wanted=filters, limit=st.sampled_from([None, 1, 2]))
    def read(self, wanted, limit):
        found = self.space.read_all(Crate, limit=limit, **arguments(*wanted))
        expected = self.model.matching(["queued", "delayed"], *wanted)[:limit]
        assert [each.n for each in found] == [each.n for each in expected]

    @invariant()
    def they_agree(self):
        entries = self.model.entries
        records = block(self.store.poll([each.id for each in entries]))
        assert [each.state for each in records] == [each.state for each in entries]
        assert set(block(self.store.dead_letters())) == {each.id for each in self.model.matching(["failed"])}
        for entry in self.model.matching(["running"]):
            assert self.journal_of(entry.holder) == entry.journal

    def teardown(self):
        self.read((None, None), None)
        for entry in self.model.entries:
            assert fleet.task(entry.id).status() == entry.status
            if entry.state == "done":
                assert fleet.task(entry.id).result(timeout=0) == entry.result


def test_the_space_behaves_as_its_model_does():
    quick = settings(
        max_examples=50,
        stateful_step_count=50,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # Shrinking outlasts the test's timeout. Add it to study a failure.
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(SpaceAndModel, settings=quick)
