"""Finds the server that holds a group, when Sentinels or a cluster decide that."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from redis import exceptions as errors
from redis.cluster import ClusterNode, NodesManager
from redis.crc import key_slot
from redis.sentinel import MasterNotFoundError, Sentinel

from ..redis_url import Node, RedisUrl

# A primary that Sentinels have replaced may go on accepting writes, so they are asked even while all is well.
# A cluster's nodes redirect or refuse by themselves.
SENTINEL_INTERVAL = 1.0
LEAST_INTERVAL = 0.2
ASKING_TIMEOUT = 1.0


def _through_sentinels(url: RedisUrl, options: dict[str, Any]) -> Callable[[], Node]:
    asking = {name: value for name, value in options.items() if name not in ("username", "password")}
    sentinel = Sentinel(url.nodes, sentinel_kwargs=asking | url.sentinel_login)

    def find() -> Node:
        try:
            found: Node = sentinel.discover_master(url.service)
        except MasterNotFoundError as error:
            # Its text lists the Sentinels that failed, with their connections' arguments.
            if "AuthenticationError" in str(error) or "NoPermissionError" in str(error):
                raise errors.AuthenticationError(
                    "a Sentinel wants another sentinel_username or sentinel_password."
                ) from None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise errors.ConnectionError("CERTIFICATE_VERIFY_FAILED, at a Sentinel") from None
            raise errors.ConnectionError(f"no Sentinel knows a live primary of {url.service!r}") from None
        return found

    return find


def _through_cluster(url: RedisUrl, options: dict[str, Any], prefix: str) -> Callable[[], Node]:
    manager: NodesManager | None = None

    def find() -> Node:
        nonlocal manager
        try:
            if manager:
                manager.initialize()
            else:
                seeds = [ClusterNode(*node) for node in url.nodes]  # type: ignore[no-untyped-call]
                manager = NodesManager(seeds, dynamic_startup_nodes=False, **options)
            node = manager.get_node_from_slot(key_slot(prefix.encode()))
        except errors.RedisClusterException as error:
            if isinstance(error.__cause__, errors.AuthenticationError):
                raise error.__cause__ from None
            raise errors.ConnectionError(str(error)) from error
        return node.host, node.port

    return find


class Primary:
    """It asks on a thread of its own, so that a slow answer holds up no one who already has a connection."""

    def __init__(
        self, url: RedisUrl, prefix: str, options: dict[str, Any], on_move: Callable[[], None]
    ) -> None:
        """`options` are redis-py's, for logging in."""
        timeouts = {"socket_timeout": ASKING_TIMEOUT, "socket_connect_timeout": ASKING_TIMEOUT}
        options = options | timeouts | {"ssl": url.tls}
        if url.kind == "sentinel":
            self._find, self._interval = _through_sentinels(url, options), SENTINEL_INTERVAL
        else:
            self._find, self._interval = _through_cluster(url, options, prefix), threading.TIMEOUT_MAX
        self._on_move = on_move
        self._node: Node | None = None
        self._first: Future[None] = Future()
        self._first.set_running_or_notify_cancel()  # A waiter that gives up must not cancel it for the rest.
        self._error: Exception = errors.TimeoutError()
        self._doubted = threading.Event()
        self._unstarted = threading.Lock()
        self._closed = False

    def asked(self) -> Future[None]:
        """It is done once the first search has ended, well or badly."""
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._follow, name="agentspaces-primary", daemon=True).start()
        return self._first

    def node(self) -> Node:
        """The last that was found. It stays in use while no one can be asked."""
        if not self._node:
            self.doubt()
            raise self._error.with_traceback(None)
        return self._node

    def doubt(self) -> None:
        self._doubted.set()

    def move(self, node: Node) -> None:
        old, self._node = self._node, node
        if old not in (None, node):
            self._on_move()

    def close(self) -> None:
        self._closed = True
        self._doubted.set()

    def _follow(self) -> None:
        while True:
            self._doubted.clear()
            try:
                self.move(self._find())
            except Exception as error:
                self._error = error
            if not self._first.done():
                self._first.set_result(None)
            time.sleep(LEAST_INTERVAL)
            if not self._closed:
                self._doubted.wait(self._interval - LEAST_INTERVAL)
            if self._closed:
                return
