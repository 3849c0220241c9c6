"""LangGraph with its PostgreSQL checkpointer. It has no queue, so the graph runs in the caller's process."""

import asyncio
import operator
import os
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from benchmarks import work

from . import BaseClient, loop

_URL = os.environ["BENCH_POSTGRES"]
_POOL = {"min_size": 8, "kwargs": {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}}


class State(TypedDict):
    messages: Annotated[list[loop.Message], operator.add]


def _model(state: State) -> State:
    return {"messages": [loop.ask(state["messages"])]}


def _tools(state: State) -> State:
    return {"messages": [loop.use(call) for call in state["messages"][-1]["tool_calls"]]}


def _next(state: State) -> str:
    return "tools" if state["messages"][-1].get("tool_calls") else END


async def _amodel(state: State) -> State:
    return {"messages": [await loop.aask(state["messages"])]}


# In an async graph, a plain function would be sent to a thread.
async def _atools(state: State) -> State:
    return _tools(state)


async def _anext(state: State) -> str:
    return _next(state)


def _graph(model: Any, tools: Any, route: Any, saver: Any) -> Any:
    graph = StateGraph(State).add_node("model", model).add_node("tools", tools)
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", route)
    return graph.compile(checkpointer=saver)


class Client(BaseClient):
    awaits = True

    async def open(self) -> None:
        pool = AsyncConnectionPool(_URL, open=False, **_POOL)
        await pool.open(wait=True)
        await (saver := AsyncPostgresSaver(pool)).setup()
        self._awaiting = _graph(_amodel, _atools, _anext, saver)
        self._blocking = _graph(
            _model, _tools, _next, PostgresSaver(ConnectionPool(_URL, open=True, **_POOL))
        )
        self._slots = asyncio.Semaphore(work.AGENTS_AT_ONCE)
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(work.AGENTS_AT_ONCE))

    async def _run(self, kind: str, number: int, text: str) -> list[object]:
        given = {"messages": loop.opening(number, text)}, {"configurable": {"thread_id": uuid.uuid4().hex}}
        async with self._slots:
            # Only "sync" stores each step before the next begins.
            if kind == "aconverse":
                state = await self._awaiting.ainvoke(*given, durability="sync")
            else:
                state = await asyncio.to_thread(self._blocking.invoke, *given, durability="sync")
        return work.echo(number, state["messages"][-1]["content"])

    async def submit(self, kind: str, number: int, text: str) -> Any:
        return asyncio.create_task(self._run(kind, number, text))

    async def results(self, handles: Sequence[Any]) -> list[Any]:
        return await asyncio.gather(*handles)
