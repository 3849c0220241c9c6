"""Runs the fleet in the pool of a Celery worker."""

from __future__ import annotations

import gc
import logging
import os
import secrets
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from celery import Celery, bootsteps, current_app, signals
from celery.concurrency import get_implementation
from celery.fixups.django import DjangoFixup
from celery.utils.text import str_to_list
from celery.worker import state
from celery.worker.control import inspect_command

from .. import spans
from ..exceptions import AwaitingApproval, FleetError, RedisUnavailable

if TYPE_CHECKING:
    from ..runtime.worker import Worker

logger = logging.getLogger(__name__)

# Tells pool processes, forked or spawned, that their parent runs the fleet.
_NODE_ID = "AGENTSPACES_NODE_ID"

# How many objects may be made between two collections.
YOUNG_OBJECTS = 20_000

_worker: Worker | None = None


def install(app: Celery, queue: str = "agentspaces") -> None:
    """Runs the fleet in `app`'s workers that consume `queue`. Without -Q, that is all of them."""
    if not any(issubclass(step, FleetStep) for step in app.steps["worker"] if isinstance(step, type)):
        app.steps["worker"].add(type("Fleet", (FleetStep,), {"queue": queue, "__module__": __name__}))
    signals.celeryd_init.connect(_remember_queues)
    signals.worker_process_init.connect(_start_in_pool_process)
    signals.worker_process_shutdown.connect(_stop)


def _remember_queues(instance: Any, options: Any, **kwargs: Any) -> None:
    instance.fleet_queues = [
        str_to_list(options[name]) if options.get(name) else [] for name in ("queues", "exclude_queues")
    ]


def _calm_the_collector() -> None:
    """With thousands of tasks in flight, Python would spend half its time searching them for garbage."""
    gc.freeze()
    young, *older = gc.get_threshold()
    if 0 < young < YOUNG_OBJECTS:
        gc.set_threshold(YOUNG_OBJECTS, *older)


def _start(node: str, node_id: str) -> None:
    global _worker
    from ..runtime.worker import Worker
    from ..tools.agents import announce_changes

    if _worker is None:
        _calm_the_collector()
        _worker = Worker(node, node_id, on_ready=announce_changes)
        _worker.start()


def _keep_database_pools(app: Celery) -> None:
    """Celery closes Django's pools around each ordinary task, which fails the handlers that share them."""
    from django.db import Error, connections

    def close_connections() -> None:
        for connection in connections.all(initialized_only=True):
            with suppress(Error):
                connection.close()

    if any(each["OPTIONS"].get("pool") for each in connections.settings.values()):
        for fixup in app._fixups:  # type: ignore[attr-defined]
            if isinstance(fixup, DjangoFixup):
                fixup.worker_fixup.close_database = close_connections


def _start_in_pool_process(sender: str | None = None, **kwargs: Any) -> None:
    if node_id := os.environ.get(_NODE_ID):
        _keep_database_pools(current_app)
        _start(sender or "", node_id)


def _drain_timeout() -> float:
    from ..conf import settings

    cold = state.should_terminate is not None and state.should_terminate is not False
    return 0 if cold else settings().worker.drain_timeout


def _stop(**kwargs: Any) -> None:
    global _worker
    worker, _worker = _worker, None
    if worker:
        worker.drain(_drain_timeout())
        worker.join()
        spans.tracer.flush()


def _check_before_starting() -> None:
    """Whatever would stop every pool process stops the worker here, with one clear message."""
    from django.db import connections

    from ..checks import problems
    from ..group import connect
    from ..space.faces import BLOCKING, block

    try:
        if found := [each for each in problems() if not each.is_silenced()]:
            raise FleetError("\n".join(each.msg for each in found))
        block(connect(BLOCKING))
    except RedisUnavailable as error:
        logger.warning("%s The fleet starts when it answers.", error)
    except AwaitingApproval as error:
        logger.warning("%s The fleet starts then.", error)
    except FleetError as error:
        raise SystemExit(f"The fleet cannot start.\n{error}") from None
    finally:
        connections.close_all()


def _preload(*modules: str) -> None:
    """Imported once before the fork, they neither delay a process's first task nor are copied into each."""
    for module in modules:
        import_module(module, __package__)


class FleetStep(bootsteps.StartStopStep):
    requires = ("celery.worker.components:Pool",)
    queue: str

    def __init__(self, worker: Any, **kwargs: Any) -> None:
        from ..agents.registry import BUILT_IN

        os.environ.pop(_NODE_ID, None)
        selected, excluded = getattr(worker, "fleet_queues", (None, None))
        self.enabled = (not selected or self.queue in selected) and self.queue not in (excluded or ())
        _preload("..fleet.public", "pytimeparse2", "uvloop")  # Ordinary tasks may call the fleet too.
        if not self.enabled:
            return
        pools = {name: get_implementation(name) for name in ("prefork", "threads", "solo")}
        pool = next((name for name, cls in pools.items() if issubclass(worker.pool_cls, cls)), None)
        if pool is None:
            raise SystemExit(
                f"The fleet cannot run in the {worker.pool_cls.__module__} pool: it needs real threads. "
                f"Use --pool prefork, threads or solo, or leave the queue {self.queue!r} out with -Q or -X."
            )
        _check_before_starting()
        _preload(
            "..llm.chat", "..runtime.worker", "..status", *(path.rpartition(".")[0] for path in BUILT_IN)
        )
        self._forks = pool == "prefork"
        worker.fleet_node_id = secrets.token_hex(8)
        if self._forks:
            os.environ[_NODE_ID] = worker.fleet_node_id

    def start(self, worker: Any) -> None:
        if not self._forks:
            _start(worker.hostname, worker.fleet_node_id)
        # Pool processes take work before Celery is ready. If a task kills one by then, Celery would exit.
        worker.pool.did_start_ok = lambda: True
        stop_pool = worker.pool.stop

        # A cold shutdown waits for the pool from inside its signal handler, before any step hears of it.
        def stop() -> None:
            self.close(worker)
            stop_pool()

        worker.pool.stop = stop

    def close(self, worker: Any) -> None:
        """The first that is heard of a shutdown. A child busy with an ordinary task must be told."""
        from .. import status
        from ..group import connect
        from ..space.faces import BLOCKING, block

        if _worker:
            _worker.drain(_drain_timeout())
            return
        with suppress(FleetError):
            children = [each["id"] for each in status.processes(worker.fleet_node_id)]
            note = {"processes": children, "bell": "drain", "note": round(_drain_timeout() * 1000)}
            block(block(connect(BLOCKING)).link.call("tell", note))

    def stop(self, worker: Any) -> None:
        _stop()

    def terminate(self, worker: Any) -> None:
        _stop()


@inspect_command(name="fleet")
def inspect_fleet(panel: Any) -> dict[str, Any]:
    """The fleet's processes in this worker, with their agents and the takes that they hold."""
    from .. import status

    node_id = getattr(panel.consumer.controller, "fleet_node_id", None)
    return {"processes": status.processes(node_id) if node_id else []}
