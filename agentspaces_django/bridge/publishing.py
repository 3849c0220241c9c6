"""`bridge.publish`: an existing Celery task as an agent."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Unpack

from celery import Task

if TYPE_CHECKING:
    from ..agents.declarations import HandlerOptions

# For a task whose `max_retries` is None.
MANY_ATTEMPTS = 1000


def _attempts(task: Task[..., Any]) -> int:
    """`autoretry_for` goes by the limit in `retry_kwargs`, if there is one."""
    limits = getattr(task, "retry_kwargs", {}).get("max_retries"), task.max_retries
    return next((each + 1 for each in limits if each is not None), MANY_ATTEMPTS)


def publish(task: Task[..., Any], *, name: str | None = None, **options: Unpack[HandlerOptions]) -> type:
    """Makes a Celery task an agent, whose input is the task's parameters. Call it in an agents.py.

    `name` defaults to the last part of the task's, and `description` to its docstring. The other options
    are those of `@take`. It gives the agent's class.
    """
    from ..agents.declarations import agent, declare
    from .published import Published

    if not isinstance(task, Task):
        raise TypeError(
            f"bridge.publish takes a task, made by @shared_task or @app.task; it got {task!r:.80}."
        )
    name = name or task.name.rpartition(".")[2]
    description = options.get("description") or inspect.cleandoc(task.__doc__ or "")
    defaults: dict[str, Any] = {
        "attempts": _attempts(task),
        "concurrency": 1,  # A prefork pool has never run the task beside itself.
        "result_space": None,
        "description": description,
        **({"lease": task.time_limit} if task.time_limit else {}),
    }

    def run(self: object) -> None:
        """Stands for the task, which the handler calls."""

    body = {"task": task, "run": declare("publish", Published, run, defaults | dict(options))}
    # The module and name make its place among the declarations, so one task may be published twice.
    cls = type(name, (), {"__module__": f"{task.name}:published", **body})
    return agent(name=name, description=description)(cls)
