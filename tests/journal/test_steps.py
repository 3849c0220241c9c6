import asyncio
import secrets
import time
from contextlib import suppress
from functools import partial
from uuid import uuid4

import pytest
from django.contrib.auth import get_user_model
from django.db import transaction
from django.db.models import Value
from django.utils.translation import gettext_lazy
from pydantic import BaseModel

from agentspaces_django import Retry, agent, current_take, fleet, signals, take
from agentspaces_django.exceptions import InvalidInput, LeaseLost, TaskFailed
from agentspaces_django.group import connect
from agentspaces_django.models import Token
from agentspaces_django.space import takes
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.testing import Call
from tests.journal.conftest import crash
from tests.support import text_of, until


class Recorder:
    """A step that notes each run, and gives a result that is never the same twice."""

    def __init__(self):
        self.runs = []

    def __call__(self, *args, **kwargs):
        self.runs.append(args)
        return secrets.token_hex(8)


@pytest.fixture
def effect():
    return Recorder()


def test_a_finished_step_is_not_repeated_and_equal_steps_each_run(handle, effect):
    seen = []

    async def work(step, chat):
        seen.append([await step(effect, n) for n in (1, 1, 2)])
        crash()
        await step(effect, 1)

    handle(work).result(20)

    assert seen[0] == seen[1] and len(set(seen[0])) == 3
    assert effect.runs == [(1,), (1,), (2,), (1,)]


def test_a_step_is_known_by_its_arguments_and_not_by_its_turn(handle, effect):
    async def work(step, chat):
        for n in [1, 2, 3][current_take().attempt - 1 :]:
            await step(
                effect,
                n,
                options=dict([("a", 1), ("b", {2, 3})][:: 1 if current_take().attempt == 1 else -1]),
            )
            if n == 2:
                crash()

    handle(work).result(20)

    assert effect.runs == [(1,), (2,), (3,)]


def test_lambdas_are_told_apart_by_their_code_and_what_they_capture(in_handler, effect):
    def work():
        attempt, done = current_take().attempt, []
        for n in [1, 2, 3][attempt - 1 :]:
            done.append(fleet.step(lambda: effect(n) and (attempt, len(done)) and n))  # noqa: B023
            if n == 2:
                crash()
        if attempt == 1:
            fleet.step(lambda: "one")
        return [done, fleet.step(lambda: "two")]

    assert in_handler(work).result(20) == [[2, 3], "two"]
    assert effect.runs == [(1,), (2,), (3,)]


def test_a_step_that_counts_in_a_captured_variable_is_not_repeated(in_handler, effect):
    def work():
        count = 0

        def bump():
            nonlocal count
            count += 1
            return effect()

        results = [fleet.step(bump) for _ in range(3)]
        crash()
        return results

    assert len(set(in_handler(work).result(20))) == len(effect.runs) == 3


def test_a_step_that_is_cut_off_runs_again_under_the_same_key(handle):
    keys = []

    def pay(n):
        keys.append(current_take().idempotency_key)
        if n == 2:
            crash()

    async def work(step, chat):
        await step(pay, 1)
        await step(pay, 2)
        return current_take().idempotency_key

    task = handle(work)

    assert task.result(20) == task.id
    assert keys[0] != keys[1] == keys[2] and len(keys) == 3


def test_a_step_that_worked_on_its_second_try_is_not_repeated(handle):
    keys = []

    def flaky():
        keys.append(current_take().idempotency_key)
        return 1 / (len(keys) - 1)

    async def work(step, chat):
        for _ in range(2):
            with suppress(ZeroDivisionError):
                result = await step(flaky)
                break
        crash()
        return result

    assert handle(work).result(20) == 1
    assert keys == keys[:1] * 2


def test_steps_inside_a_step_resume_and_do_not_disturb_those_outside(in_handler, effect):
    def outer(crashing):
        inner = fleet.step(effect, "x")
        if crashing:
            crash(1)
        return inner

    def work():
        results = [fleet.step(outer, False), fleet.step(effect, "x"), fleet.step(outer, True)]
        crash(2)
        return results

    assert len(set(in_handler(work).result(20))) == len(effect.runs) == 3


def test_async_steps_run_side_by_side_and_may_give_none(in_handler):
    runs = []

    async def fetch(n):
        runs.append(n)
        await asyncio.sleep(0.001 * (n % 7))
        return n or None

    async def work():
        results = await asyncio.gather(*(fleet.astep(fetch, n) for n in range(300)))
        crash()
        return results

    assert in_handler(work).result(20) == [None, *range(1, 300)]
    assert sorted(runs) == list(range(300))


def test_text_that_a_step_streamed_is_sent_again(in_handler):
    def greet():
        current_take().emit_token("Hello, ")

    def work():
        fleet.step(greet)
        crash()
        current_take().emit_token("world")

    assert text_of(in_handler(work).events(timeout=20)) == "Hello, world"


def test_a_step_that_takes_four_times_the_lease_runs_once(in_handler, effect):
    def slow():
        effect()
        time.sleep(2)
        return current_take().attempt

    assert in_handler(lambda: fleet.step(slow), lease=0.5).result(20) == len(effect.runs) == 1


def create_user(name):
    return get_user_model().objects.create(username=f"{name}-{uuid4()}")


def users(name):
    return get_user_model().objects.filter(username__startswith=name)


@pytest.mark.parametrize("where", ["inside", "after"])
def test_a_step_in_a_transaction_is_done_once_that_commits(in_handler, where):
    name = uuid4().hex

    def work():
        with transaction.atomic():
            user = fleet.step(create_user, name)
            if where == "inside":
                crash()
        crash()
        return user.username

    assert [in_handler(work).result(20)] == [each.username for each in users(name)]


def test_a_step_that_was_rolled_back_and_then_committed_is_not_repeated(in_handler):
    name = uuid4().hex

    def work():
        with transaction.atomic():
            if current_take().attempt == 1:
                with suppress(ZeroDivisionError), transaction.atomic():
                    fleet.step(create_user, name)
                    raise ZeroDivisionError
            user = fleet.step(create_user, name)
        crash()
        return user.username

    assert [in_handler(work).result(20)] == [each.username for each in users(name)]


def test_a_step_that_committed_is_done_though_an_earlier_hook_raised(in_handler):
    name = uuid4().hex

    def work():
        with transaction.atomic():
            transaction.on_commit(lambda: 1 / (current_take().attempt - 1))
            fleet.step(create_user, name)

    in_handler(work).result(20)
    assert users(name).count() == 1


@pytest.mark.parametrize("made", ["by the step", "by the handler"])
def test_a_model_instance_is_as_the_skipped_steps_left_it(handle, made):
    name, seen, told = uuid4().hex, [], []

    def promote(user):
        user.is_staff = True
        user.save()

    def shout(user):
        user.first_name = "LOUD"

    async def work(step, chat):
        if made == "by the step":
            user = await step(create_user, name)
        else:
            await step((user := get_user_model()(username=name)).save)
        await step(told.append, user.is_staff)
        await step(promote, user)
        await step(lambda: shout(user))
        seen.append((user.pk, user.is_staff, user.first_name))
        crash()
        await step(user.save)

    handle(work).result(20)
    assert seen == [users(name).values_list("pk", "is_staff", "first_name").get()] * 2
    assert seen[0][1:] == (True, "LOUD") and told == [False]


def test_an_instance_keeps_its_annotations_and_relations_though_its_row_is_gone(handle, user):
    Token.objects.create(user=user, digest=uuid4().hex)

    async def work(step, chat):
        token = await step(Token.objects.select_related("user").annotate(one=Value(1)).get, user=user)
        await step(token.delete)
        crash()
        return [token.pk, token.one, token.user.username]

    assert handle(work).result(20) == [None, 1, user.username]


charged = []


class Bill(BaseModel):
    n: int

    def charge(self):
        charged.append(self.n)
        return self.n


def decorated(n):
    @transaction.atomic
    def charge():
        return Bill(n=n).charge()

    return charge


FORMS = {
    "a method": lambda n: Bill(n=n).charge,
    "a captured model": lambda n: (bill := Bill(n=n)) and (lambda: bill.charge()),
    "a captured dict": lambda n: (bill := {"n": n}) and (lambda: Bill(**bill).charge()),
    "a captured list": lambda n: (ns := [n]) and (lambda: Bill(n=ns[0]).charge()),
    "a captured function": lambda n: (inner := decorated(n)) and (lambda: inner()),
    "a decorated function": decorated,
    "a queryset": lambda n: (
        (rows := Token.objects.filter(pk=-n)) is None
        or (lambda: Bill(n=-rows.query.where.children[0].rhs).charge())
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_loop_that_skips_finished_work_gets_no_other_items_result(in_handler, form):
    charged.clear()

    def work():
        results = []
        for n in (1, 2, 3)[current_take().attempt - 1 :]:
            results.append(fleet.step(FORMS[form](n)))
            if n == 2:
                crash()
        return results

    assert in_handler(work).result(20) == [2, 3]
    assert charged == [1, 2, 3]


def test_steps_that_change_a_captured_model_are_not_repeated(in_handler, effect):
    def work():
        bill = Bill(n=0)
        for _ in range(3):
            fleet.step(lambda: effect(setattr(bill, "n", bill.n + 1)))
        crash()

    in_handler(work).result(20)
    assert len(effect.runs) == 3


def test_lazy_text_is_text(in_handler, model):
    model.reply(Call("greet"), Call("greet", {"nested": True}), "Done")

    def greet(nested: bool = False):
        return [gettext_lazy("Hello")] if nested else gettext_lazy("Hello")

    def work():
        reply = fleet.chat(gettext_lazy("Greet"), system=gettext_lazy("Be kind"), tools=[greet])
        kept = fleet.step(list, [gettext_lazy("Hello")])
        crash()
        return kept + [each["content"] for each in reply.messages if each["content"]]

    assert in_handler(work).result(20) == ["Hello", "Be kind", "Greet", "Hello", '["Hello"]', "Done"]


def test_a_result_that_cannot_be_stored_fails_the_task_at_once(handle, effect):
    def dial():
        effect()
        return {"socket": object()}

    async def work(step, chat):
        await step(dial)

    with pytest.raises(TaskFailed, match=r"result of step \S*dial cannot be stored: it holds a object"):
        handle(work).result(20)
    assert len(effect.runs) == 1


def test_arguments_that_cannot_be_recognised_fail_before_the_step_runs(in_handler, effect):
    with pytest.raises(TaskFailed, match=r"arguments of step Recorder .* holds a object"):
        in_handler(lambda: fleet.step(partial(effect, object()))).result(20)
    assert effect.runs == []


class Receipt(BaseModel):
    total: int


def test_a_journal_that_new_code_cannot_read_fails_the_task_until_it_is_dropped(in_handler, monkeypatch):
    class Newer(BaseModel):
        total: int
        currency: str

    def pay():
        return Receipt(total=current_take().attempt)

    def work():
        receipt = fleet.step(pay)
        if current_take().attempt == 1:
            monkeypatch.setattr(Receipt, "__pydantic_fields__", Newer.model_fields)
        crash()
        return receipt.total

    task = in_handler(work)
    with pytest.raises(TaskFailed, match=r"attempt 2.*step \S*pay cannot be read.*Receipt.currency.*--fresh"):
        task.result(20)
    monkeypatch.undo()

    assert task.retry(fresh=True)
    assert task.result(20) == 3


def test_a_journal_that_was_altered_fails_the_task(in_handler, shared_redis):
    def work():
        fleet.step(str, 1), fleet.step(str, 2)
        [key] = shared_redis.client.keys(f"*:j:{current_take().id}")
        stored = shared_redis.client.hgetall(key)
        shared_redis.client.hset(key, mapping=dict(zip(stored, reversed(stored.values()), strict=True)))
        crash()

    with pytest.raises(TaskFailed, match="altered, or moved"):
        in_handler(work).result(20)


def test_a_large_result_survives_and_one_over_the_limit_is_refused(handle):
    data, runs = secrets.token_bytes(3_000_000), []

    def load(copies):
        runs.append(copies)
        return data * copies

    async def work(step, chat):
        assert await step(load, 1) == data
        crash()
        await step(load, 12)

    with pytest.raises(TaskFailed, match="over the limit of 32 MiB"):
        handle(work).result(30)
    assert runs == [1, 12]


def test_the_journal_is_encrypted_stays_with_a_dead_letter_and_goes_on_success(
    in_handler, journal, shared_redis
):
    def work():
        fleet.step(str.upper, "a secret")
        if current_take().attempt == 1:
            raise ZeroDivisionError

    task = in_handler(work, attempts=1)
    with pytest.raises(TaskFailed):
        task.result(20)
    [(field, value)] = journal(task).items()
    assert b"secret" not in (field + value).lower()
    assert shared_redis.client.ttl(*shared_redis.client.keys(f"*:j:{task.id}")) > 13 * 24 * 3600

    task.retry()
    task.result(20)
    assert journal(task) == {}


def test_a_former_holder_records_nothing(in_handler, journal):
    refused = []

    def lose():
        fleet.task(current_take().id).cancel()

    def work():
        fleet.step(str, 1)
        try:
            fleet.step(lose)
        except LeaseLost as error:
            refused.append(error)

    task = in_handler(work)

    until(lambda: refused)
    assert journal(task) == {}


def test_a_refused_write_is_a_lost_take_and_not_a_failure(in_handler):
    heard = []

    def hear(signal, **kwargs):
        heard.append(signal)

    def work():
        if current_take().attempt == 1:
            fleet.step(
                lambda: block(
                    takes.release(block(connect(BLOCKING)), [takes.Release(current_take().claim, "retry")])
                )
            )

    for each in (signals.take_failed, signals.take_lost):
        each.connect(hear)
    in_handler(work).result(20)

    assert until(lambda: heard) == [signals.take_lost]


def test_with_the_journal_off_steps_run_again(in_handler, configure, effect):
    configure(JOURNAL={"ENABLED": False})

    def work():
        fleet.step(effect)
        crash()

    in_handler(work).result(20)
    assert len(effect.runs) == 2


def test_outside_a_handler_a_step_is_a_plain_call():
    async def double(n):
        return 2 * n

    assert (fleet.step(double, 2), asyncio.run(fleet.astep(dict, function=1))) == (4, {"function": 1})
    with pytest.raises(InvalidInput, match="A step is a function"):
        fleet.step(4)


class Order(BaseModel):
    size: int


class Crate(BaseModel):
    n: int


@pytest.mark.parametrize("how", ["call", "submit", "submit_many", "atomic", "rolled back first"])
def test_a_later_attempt_rejoins_its_children(run, how):
    packed = []

    def send(crates):
        if how == "call":
            return [fleet.call(each) for each in crates]
        if how == "submit":
            return fleet.gather([fleet.submit(each) for each in crates])
        if how == "submit_many":
            return fleet.gather(fleet.submit_many(crates))
        if how == "rolled back first" and current_take().attempt == 1:
            with suppress(ZeroDivisionError), transaction.atomic():
                fleet.submit_many(crates)
                raise ZeroDivisionError
        with transaction.atomic():
            tasks = fleet.submit_many(crates)
        return fleet.gather(tasks)

    @agent
    class Shipper:
        @take
        def ship(self, order: Order) -> list[str]:
            labels = send([Crate(n=n // 2) for n in range(order.size)])
            crash(1)
            if current_take().attempt == 2:
                raise Retry(after=0)
            return labels

        @take
        def pack(self, crate: Crate) -> str:
            packed.append(current_take().id)
            return current_take().id

    run(Shipper)

    assert sorted(fleet.call(Order(size=4), timeout=20)) == sorted(packed)
    assert len(set(packed)) == 4


def test_an_entry_that_a_handler_writes_is_written_once(in_handler):
    def work():
        fleet.space("results").write(Crate(n=1))
        crash()

    in_handler(work).result(20)
    assert fleet.space("results").read_all(Crate) == [Crate(n=1)]
