"""The meter by itself, as a server uses it for a caller in another process."""

import json
from decimal import Decimal

import pytest
from asgiref.sync import sync_to_async

from agentspaces_django import fleet
from agentspaces_django.exceptions import BudgetExceeded
from agentspaces_django.models import Budget, Price
from agentspaces_django.space.faces import AWAITING
from agentspaces_django.usage.meter import Attribution, Meter

WHO = Attribution("shop", "shop/writer", "7", "tree-1", "task-1")
BODY = json.dumps({"model": "m", "messages": [], "max_tokens": 50}).encode()


async def serve(who=WHO):
    meter = Meter("default", "/chat/completions", BODY, who)
    await meter.reserve(AWAITING)
    meter.begin(200, "application/json")
    meter.feed(b'{"usage": {"prompt_tokens": 10, "comple')
    meter.feed(b'tion_tokens": 50}}')
    await meter.settle(AWAITING)
    await meter.settle(AWAITING)
    meter.abandon()


async def test_a_call_is_counted_once_for_whoever_it_is_attributed_to():
    await sync_to_async(Price.objects.create)(model="m", input=1, output=2)
    await serve()
    used = await fleet.ausage(by=["peer", "agent", "owner", "tree"])
    assert (used.calls, used.total_tokens, used.cost) == (1, 60, Decimal("0.00011"))
    assert list(used.breakdown) == [WHO[:4]]


async def test_it_refuses_by_the_callers_budget_and_says_when_to_retry():
    await sync_to_async(Budget.objects.create)(scope="owner", amount=100, unit="tokens", period="hour")
    await serve()
    with pytest.raises(BudgetExceeded, match="100 tokens an hour for each owner") as raised:
        await serve()
    assert 0 < raised.value.retry_after <= 3600
    await serve(WHO._replace(owner="8"))
