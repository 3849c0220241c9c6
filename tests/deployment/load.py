"""A bounded stream of submits, which notes those that were acknowledged."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from django.db import connections, transaction
from pydantic import BaseModel

from agentspaces_django import fleet
from agentspaces_django.exceptions import RedisUnavailable

PAUSE = 0.02
MOST = 20_000


class Parcel(BaseModel):
    number: int
    text: str = ""


def directly(entry):
    return fleet.submit(entry, space="work")


def awaiting(entry):
    return asyncio.run(fleet.asubmit(entry, space="work"))


def through_the_outbox(entry):
    with transaction.atomic():
        return fleet.submit(entry, space="work")


class Load:
    def __init__(self, make):
        self.sent = {directly: {}, awaiting: {}, through_the_outbox: {}}
        self.refusals = []
        self._make, self._numbers, self._over = make, itertools.count(), threading.Event()

    @property
    def tasks(self):
        """By their numbers."""
        return {number: task for sent in self.sent.values() for number, task in sent.items()}

    def grown_by(self, more):
        """A condition: each way of submitting has had this many more acknowledged."""
        goals = {way: len(sent) + more for way, sent in self.sent.items()}
        return lambda: all(len(self.sent[way]) >= goal for way, goal in goals.items())

    @contextmanager
    def running(self):
        with ThreadPoolExecutor() as pool:
            senders = [pool.submit(self._send, way) for way in self.sent]
            try:
                yield self
            finally:
                self._over.set()
                for sender in senders:
                    sender.result()

    def _send(self, way):
        while not self._over.wait(PAUSE) and (number := next(self._numbers)) < MOST:
            try:
                self.sent[way][number] = way(self._make(number))
            except RedisUnavailable as error:
                self.refusals.append(error)
        connections.close_all()
