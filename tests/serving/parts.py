"""What the tests of the model service share, and the policies that they put in place of the defaults."""

import pytest
import redis

from agentspaces_django.conf import settings
from agentspaces_django.group import connect
from agentspaces_django.serving.catalog import Upstream
from agentspaces_django.serving.offers import view_of
from agentspaces_django.serving.policies import Restart
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.testing import Say

# Without it, the plugin's guard would make each call a direct one.
SERVED = pytest.mark.live_model

KEY = "sk-only-on-the-server"
HELLO = {"model": "scripted", "messages": [{"role": "user", "content": "Hello"}]}

ENDLESS = Say("and on " * 3000, token_delay=0.02)


def live_servers():
    view = block(view_of(block(connect(BLOCKING)), fresh=True))
    return [card for card in view.live.built_in.values() if card.name.startswith("model_server")]


def text_in(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def first_word(stream):
    return next(text for chunk in stream if (text := text_in([chunk])))


def stored(kind=""):
    """A connection to Redis, and the group's keys of one kind."""
    connection = redis.Redis.from_url(settings().redis_url)
    return connection, list(connection.scan_iter(f"as:{{{settings().group}}}:{kind}*", count=10_000))


class Aliases:
    def models(self):
        return ["team/*"]

    def upstreams(self, model):
        url = settings().providers["default"].base_url
        known = {"team/fast": [Upstream("default", url, model="scripted", headers={"api-key": "azure-key"})]}
        return known.get(model, [])


class OnlyEurope:
    asked = []

    def bid(self, request):
        self.asked.append(request)
        return 1 if request.headers.get("x-region") == "eu" else None


class AllAtTheEnd:
    def hold(self, deltas, size):
        return 3600


class Continue:
    def recover(self, broken):
        messages = [*broken.request["messages"], {"role": "assistant", "content": broken.partial}]
        return Restart(broken.request | {"messages": messages}, marked=False)
