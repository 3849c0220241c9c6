"""Agents of each kind, and what the console says of them."""

import re
from html import unescape

from django.utils.html import strip_tags
from pydantic import BaseModel

from agentspaces_django import agent, bid, fleet, join, notify, reduce, take
from agentspaces_django.admin.pages import url
from agentspaces_django.group import connect
from agentspaces_django.space.faces import BLOCKING, block
from tests.coordination.agents import apart

MARKUP = "<img src=x onerror=alert(1)>"


class Summary(BaseModel):
    doc: str | None = None
    text: str = ""


class Names(BaseModel):
    doc: str


class Sale(BaseModel):
    shop: str
    amount: int = 1


class Total(BaseModel):
    amount: int


class Job(BaseModel):
    size: int = 1


def merger(**options):
    @agent
    class Merger:
        @join("doc", **options)
        def merge(self, summary: Summary, names: Names) -> None: ...

    return Merger


def watcher():
    @agent
    class Watcher:
        @notify
        def see(self, summary: Summary) -> None: ...

    return Watcher


def till(**options):
    @agent
    class Till:
        @reduce("shop", **options)
        def add(self, total: Total | None, sale: Sale) -> Total:
            return Total(amount=sale.amount + (total.amount if total else 0))

    return Till


def bidder(name, price):
    @agent(name=name)
    class Bidder:
        @bid(window="60s")
        def price(self, job: Job) -> float | None:
            return price()

        @take
        def do(self, job: Job) -> str:
            return name

    return apart(Bidder)


def write(*entries):
    for entry in entries:
        fleet.space("work").write(entry)


def store():
    return block(connect(BLOCKING))


def key(redis, name):
    """The one key of this group that ends so."""
    [found] = redis.client.keys(f"*{store().keyring.group}*:{name}")
    return found


def words(html):
    assert "errornote" not in html
    assert MARKUP not in html
    return " ".join(unescape(strip_tags(html.replace("<", " <"))).split())


def page(client, name, *args, **query):
    return words(client.get(url(name, *args), query).text)


def panel_html(client, name):
    html = client.get(url("changelist")).text
    found = re.search(rf'<section class="panel" id="panel-{name}">.*?</section>', html, re.DOTALL)
    return found[0] if found else ""


def panel(client, name):
    return words(panel_html(client, name))


def linked(client, name):
    """The page of the first entry in a panel."""
    return page(client, "task", re.search(r"/tasks/(\w{32})/", panel_html(client, name))[1])
