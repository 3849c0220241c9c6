"""Every model call is counted, once."""

import asyncio
import gc
import gzip
import json
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal, localcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import openai
import pytest
from asgiref.sync import sync_to_async
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import InvalidInput, Retry
from agentspaces_django.models import Price
from agentspaces_django.space.link import Link
from agentspaces_django.testing import HttpError, Say
from agentspaces_django.usage import periods
from tests.support import until
from tests.usage.calls import MESSAGES, ask, budget, costing, spend


class Job(BaseModel):
    pass


class Part(BaseModel):
    pass


def test_each_way_to_call_counts_what_the_provider_reports(model):
    model.script, client = lambda request: "High tide at noon", fleet.openai()
    *_, last = client.responses.create(model="scripted", input="Tides?", stream=True)
    reported = [
        ask().usage,
        client.responses.create(model="scripted", input="Tides?").usage,
        last.response.usage,
        fleet.chat("Tides?").usage,
        fleet.chat("Tides?", stream=True).usage,
    ]
    used = fleet.usage()
    assert (used.calls, used.estimated_calls, used.output_tokens) == (5, 0, 20)
    assert used.total_tokens == sum(each.total_tokens for each in reported)


async def test_async_calls_count_too(model):
    model.script = lambda request: "High tide"
    replies = await asyncio.gather(*(fleet.achat("Tides?", stream=bool(n % 2)) for n in range(10)))
    used = await fleet.ausage()
    assert (used.calls, used.total_tokens) == (10, sum(each.usage.total_tokens for each in replies))


async def test_a_blocking_client_still_works_inside_an_event_loop(model):
    await sync_to_async(budget)(10_000)
    model.reply(costing(10, 5))
    ask()
    assert (await fleet.ausage()).total_tokens == 15


def test_compressed_embeddings_are_counted(children):
    class Embeddings(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            body = {"data": [{"embedding": [0.5], "index": 0}], "usage": {"prompt_tokens": 6}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(gzip.compress(json.dumps(body).encode()))

    server = children.enter_context(HTTPServer(("127.0.0.1", 0), Embeddings))
    threading.Thread(target=server.handle_request, daemon=True).start()
    client = fleet.openai(base_url=f"http://127.0.0.1:{server.server_port}/v1")
    assert client.embeddings.create(model="small", input="tides").data[0].embedding == [0.5]
    used = fleet.usage(model="small")
    assert (used.calls, used.input_tokens, used.output_tokens, used.estimated_calls) == (1, 6, 0, 0)


def test_refusals_count_for_nothing_and_a_retry_counts_once(model):
    model.reply(HttpError(400), HttpError(500, headers={"retry-after-ms": "1"}), costing(10, 5))
    with pytest.raises(openai.BadRequestError):
        ask()
    ask()
    assert (fleet.usage().calls, fleet.usage().total_tokens) == (1, 15)


def test_a_stream_cancelled_before_its_usage_closes_upstream_and_is_an_estimate(model):
    model.reply(Say("word " * 1000, token_delay=0.002))
    with fleet.openai().chat.completions.create(model="scripted", messages=MESSAGES, stream=True) as stream:
        for _ in range(21):
            next(stream)
    until(lambda: model.abandoned)
    used = fleet.usage()
    assert (used.calls, used.estimated_calls) == (1, 1)
    assert used.input_tokens > 0
    assert 20 <= used.output_tokens < 1000


def test_a_stream_that_breaks_or_is_dropped_unread_is_an_estimate(model):
    model.reply(Say("word " * 10, break_after=5), "Never read")
    with pytest.raises(openai.APIConnectionError):
        fleet.chat("Tides?", stream=True)
    ask(stream=True)
    gc.collect()
    assert (fleet.usage().calls, fleet.usage().estimated_calls) == (2, 2)


async def test_a_call_given_up_before_its_reply_counts_its_prompt(model):
    model.reply(Say("Late", delay=30))
    call = asyncio.create_task(fleet.achat("Tides?"))
    await asyncio.to_thread(until, lambda: model.requests)
    call.cancel()
    await asyncio.wait([call])
    used = await fleet.ausage()
    assert (used.estimated_calls, used.output_tokens, used.input_tokens > 0) == (1, 0, True)


def test_a_journal_replay_is_not_counted_and_a_tree_is_attributed(run, model, user):
    @agent
    class Lead:
        @take
        def lead(self, job: Job) -> int:
            ask()
            fleet.chat("Plan")
            fleet.call(Part())
            if current_take().attempt == 1:
                raise Retry(0)
            return 1

    @agent
    class Aide:
        @take
        async def aid(self, part: Part) -> str:
            return (await fleet.achat("Help", model="other")).text

    model.script = lambda request: costing(10, 5)
    run(Lead, Aide)
    task = fleet.submit(Job(), owner=user)
    task.result(20)
    fleet.chat("Outside")
    assert len(model.requests) == fleet.usage().calls == 4
    assert fleet.usage(tree=task).calls == fleet.usage(owner=user).calls == 3
    assert fleet.usage(agent="aide").calls == fleet.usage(model="other", peer="local").calls == 1
    parts = fleet.usage(by=["agent", "model"]).breakdown
    assert {key: each.calls for key, each in parts.items()} == {
        ("", "scripted"): 1,
        ("local/aide", "other"): 1,
        ("local/lead", "scripted"): 2,
    }


def test_a_call_outside_a_handler_can_be_charged_to_a_user(model, user):
    model.script = lambda request: costing(10, 5)
    with fleet.charged_to(user):
        ask()
    ask()
    assert {name: each.calls for name, each in fleet.usage(by="owner").breakdown.items()} == {
        "": 1,
        str(user.pk): 1,
    }


def test_cached_tokens_are_priced_once_at_their_own_rate(model):
    Price.objects.create(model="scripted", input="2.5", cached_input="0.25", output="10")
    model.reply(costing(1000, 100, prompt_tokens_details={"cached_tokens": 800}))
    ask()
    assert fleet.usage().cost == Decimal("0.0005") + Decimal("0.0002") + Decimal("0.001")


def test_costs_add_up_exactly_in_redis_and_in_the_database(tend):
    Price.objects.create(model="tiny", input="0.000001")
    Price.objects.create(model="huge", input="999999.999999")
    for _ in range(30):
        spend(1, model="tiny")
        spend(999_999_999, model="huge")
    expected = Decimal("29999999969.97000000006")
    assert fleet.usage().cost == expected
    tend()
    with localcontext(prec=3):
        assert fleet.usage().cost == expected


def test_the_closest_price_applies_and_a_call_keeps_the_cost_it_had():
    for name, provider, rate in [("*", "", 1), ("gpt*", "", 2), ("gpt-5", "", 3), ("gpt-5", "default", 4)]:
        Price.objects.create(model=name, provider=provider, input=rate)
    Price.objects.create(model="gpt-4", provider="elsewhere", input=9)
    for name in ("llama", "gpt-4", "gpt-5"):
        spend(10**6, model=name)
    Price.objects.all().delete()
    spend(10**6, model="gpt-5")
    used = fleet.usage(by="model")
    assert {name: each.cost for name, each in used.breakdown.items()} == {"llama": 1, "gpt-4": 2, "gpt-5": 4}
    assert used.unpriced_calls == 1


@pytest.mark.parametrize("stored", [False, True])
def test_time_filters_and_breakdowns(stored, tend):
    spend(10)
    if stored:
        tend()
    now = datetime.now(UTC)
    assert fleet.usage(since="1h").calls == fleet.usage(since=now.date() - timedelta(1), until=now).calls == 1
    assert fleet.usage(until="2h").calls == fleet.usage(since=now + timedelta(hours=2)).calls == 0
    [day] = fleet.usage(by="day").breakdown
    assert (day.hour, day.minute) == (0, 0)
    assert day <= now < day + timedelta(hours=26)


def test_periods_follow_the_projects_time_zone(settings):
    def around(period, moment):
        start, end = periods.bounds(period, datetime.fromisoformat(moment).timestamp())
        return periods.moment(start).isoformat(), (end - start) / 3600

    settings.TIME_ZONE = "Asia/Kolkata"
    assert around("hour", "2026-01-31T18:45Z") == ("2026-02-01T00:00:00+05:30", 1)
    assert around("month", "2026-01-31T18:45Z") == ("2026-02-01T00:00:00+05:30", 28 * 24)
    settings.TIME_ZONE = "Europe/Berlin"
    assert around("day", "2026-03-29T12:00Z") == ("2026-03-29T00:00:00+01:00", 23)
    assert around("week", "2026-03-29T12:00Z") == ("2026-03-23T00:00:00+01:00", 167)


@pytest.mark.parametrize("filters", [{"by": "colour"}, {"model": 5}, {"agent": "a\0"}, {"since": "soon"}])
def test_a_bad_filter_is_refused(filters):
    with pytest.raises(InvalidInput):
        fleet.usage(**filters)


def test_with_no_limits_a_call_costs_one_script_after_it_and_no_query(model, monkeypatch):
    order, call = [], Link.call
    model.script = lambda request: order.append("provider") or "High tide"
    ask()
    monkeypatch.setattr("agentspaces_django.space.keyring.Keyring.is_stale", lambda self: False)
    monkeypatch.setattr(Link, "call", lambda self, name, args: order.append(name) or call(self, name, args))
    order.clear()
    with CaptureQueriesContext(connection) as queries:
        ask()
    assert ([each for each in order if each != "usage_beat"], len(queries)) == (
        ["provider", "usage_settle"],
        0,
    )
