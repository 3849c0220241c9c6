"""Calls and replies of a known size."""

import json

import redis

from agentspaces_django import fleet
from agentspaces_django.conf import settings
from agentspaces_django.models import Budget
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.testing import Raw
from agentspaces_django.usage.meter import Attribution, Meter

MESSAGES = [{"role": "user", "content": "Tides?"}]


def costing(read, written, **more):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Yes"}, "finish_reason": "stop"}
    return Raw({"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": written, **more}})


def ask(**options):
    with fleet.openai() as client:
        return client.chat.completions.create(**{"model": "scripted", "messages": MESSAGES, **options})


def reserved(model="scripted", max_tokens=1, **who):
    body = json.dumps({"model": model, "max_tokens": max_tokens}).encode()
    meter = Meter("default", "/chat/completions", body, Attribution("local", **who))
    block(meter.reserve(BLOCKING))
    return meter


def spend(read, written=0, **names):
    """Records a call without making one."""
    meter = reserved(**names)
    meter.begin(200, "application/json")
    meter.feed(json.dumps(costing(read, written).body).encode())
    block(meter.settle(BLOCKING))


def budget(amount, scope="group", subject="", unit="tokens", period="day"):
    return Budget.objects.create(amount=amount, scope=scope, subject=subject, unit=unit, period=period)


def in_redis(command, key, *arguments):
    with redis.Redis.from_url(settings().redis_url) as client:
        return client.execute_command(command, f"as:{{{settings().group}}}:{key}", *arguments)
