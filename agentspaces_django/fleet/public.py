"""What application code calls. Each function that waits has an async twin with an `a` in front."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, Unpack, overload
from uuid import UUID

from ..agents.cards import Card
from ..assets.public import (
    Asset,
    Document,
    Rows,
    aassets,
    afetch,
    ainvalidate,
    assets,
    documents,
    fetch,
    invalidate,
)
from ..coordination.public import aggregates, capability_tools, votes
from ..discovery.public import Match, afind_agents, discovery_tools, find_agents
from ..discovery.search import SearchableTools
from ..durations import Duration, patience
from ..exceptions import InvalidInput
from ..group import connect, prepare
from ..memory.conversations import Conversation, listed
from ..models import ConversationRecord
from ..runtime import steps
from ..space.entries import is_entry_class
from ..space.faces import AWAITING, BLOCKING, Face, block
from ..tasks import sending, waiting
from ..tasks import task as _task
from ..tasks.following import Event
from ..tasks.sending import Options
from ..tasks.spaces import Space
from ..tasks.task import Status, Task
from ..usage.public import ModelUsage, Usage, ausage, charged_to, usage

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI

    from ..llm.chat import Prompt, Reply
    from ..llm.toolbox import Tools

__all__ = [
    "Asset",
    "Conversation",
    "Document",
    "Event",
    "Match",
    "ModelUsage",
    "Rows",
    "Status",
    "Task",
    "Usage",
    "aagents",
    "aassets",
    "acall",
    "achat",
    "aconversations",
    "afetch",
    "afind_agents",
    "agather",
    "agents",
    "aggregates",
    "ainvalidate",
    "assets",
    "astep",
    "asubmit",
    "asubmit_many",
    "async_openai",
    "ausage",
    "call",
    "capability_tools",
    "charged_to",
    "chat",
    "conversation",
    "conversations",
    "discovery_tools",
    "documents",
    "fetch",
    "find_agents",
    "gather",
    "invalidate",
    "openai",
    "space",
    "step",
    "submit",
    "submit_many",
    "task",
    "tools",
    "usage",
    "votes",
]

P = ParamSpec("P")
T = TypeVar("T")


def submit(entry: object, **options: Unpack[Options]) -> Task:
    """Sends a task to whichever agent takes its type. Inside `atomic()`, it is sent on commit."""
    return Task(block(sending.submit(BLOCKING, [entry], options))[0])


async def asubmit(entry: object, **options: Unpack[Options]) -> Task:
    return Task((await sending.submit(AWAITING, [entry], options))[0])


def submit_many(entries: Iterable[object], **options: Unpack[Options]) -> list[Task]:
    """Sends any number of tasks, in order and in batches. If one is invalid, none is sent."""
    return block(_submit_many(BLOCKING, entries, options))


async def asubmit_many(entries: Iterable[object], **options: Unpack[Options]) -> list[Task]:
    return await _submit_many(AWAITING, entries, options)


async def _submit_many(face: Face, entries: Iterable[object], options: Options) -> list[Task]:
    if options.get("key") is not None:
        raise InvalidInput("A key names one task. Use fleet.submit for each keyed entry.")
    if isinstance(entries, Mapping) or is_entry_class(type(entries)):
        raise InvalidInput("submit_many takes a list of entries. For one, use fleet.submit.")
    return [Task(each) for each in await sending.submit(face, entries, options)]


def call(entry: object, timeout: Duration | None = None, **options: Unpack[Options]) -> Any:
    """Sends a task at once, even inside `atomic()`, and gives its result."""
    return block(_call(BLOCKING, entry, timeout, options))


async def acall(entry: object, timeout: Duration | None = None, **options: Unpack[Options]) -> Any:
    return await _call(AWAITING, entry, timeout, options)


async def _call(face: Face, entry: object, timeout: Duration | None, options: Options) -> Any:
    limit = patience(timeout)
    return (await waiting.call(face, await sending.task_draft(face, entry, **options), limit)).value()


def gather(
    tasks: Iterable[Task], timeout: Duration | None = None, *, return_exceptions: bool = False
) -> list[Any]:
    """The results of `tasks`, in order. The first to fail raises, unless errors are to be returned."""
    return block(_task.gather(BLOCKING, tasks, timeout, return_exceptions=return_exceptions))


async def agather(
    tasks: Iterable[Task], timeout: Duration | None = None, *, return_exceptions: bool = False
) -> list[Any]:
    return await _task.gather(AWAITING, tasks, timeout, return_exceptions=return_exceptions)


@overload
def step(function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
@overload
def step(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
def step(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function, unless an earlier attempt of the running task finished the same call."""
    return block(steps.step(BLOCKING, function, args, kwargs))


@overload
async def astep(function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
@overload
async def astep(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
async def astep(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return await steps.step(AWAITING, function, args, kwargs)


def task(id: str) -> Task:
    """The handle of a task that was submitted anywhere in the group."""
    return Task(id)


def space(name: str) -> Space:
    """A space, to write, read and take entries directly."""
    return Space(name)


def agents() -> list[Card]:
    """The cards of the agents that are running now."""
    return block(_agents(BLOCKING))


async def aagents() -> list[Card]:
    return await _agents(AWAITING)


async def _agents(face: Face) -> list[Card]:
    view = await (await prepare(face)).directory.view(await connect(face), fresh=True)
    return [card for _, card in sorted(view.live.by_agent.items())]


def tools(
    agents: Collection[str] | None = None, *, timeout: Duration | None = None, owner: Any = None
) -> SearchableTools:
    """The live agents, or those named, as tools for a model."""
    return SearchableTools(agents, timeout, owner)


def openai(provider: str | None = None, **client_options: Any) -> OpenAI:
    """An `openai.OpenAI` whose calls send the model-call signals, and so keep the take lease alive."""
    from ..llm.clients import blocking_client

    return blocking_client(provider, client_options)


def async_openai(provider: str | None = None, **client_options: Any) -> AsyncOpenAI:
    from ..llm.clients import async_client

    return async_client(provider, client_options)


def chat(
    prompt: Prompt,
    *,
    system: str | None = None,
    model: str | None = None,
    tools: Tools = None,
    output: Any = None,
    conversation: str | int | UUID | None = None,
    owner: Any = None,
    stream: bool = False,
    **provider_options: Any,
) -> Reply:
    """Asks a model, and runs the tools that it calls until it answers.

    `output` is the type of `.parsed`. `stream` sends the answer's tokens to the running task's events.
    `conversation` names the chat memory to carry on, among those of `owner`; False means none.
    """
    from ..llm.chat import Chat

    memory = Conversation.of_chat(conversation, owner)
    return block(Chat(prompt, system, model, tools, output, stream, memory, provider_options).run(BLOCKING))


async def achat(
    prompt: Prompt,
    *,
    system: str | None = None,
    model: str | None = None,
    tools: Tools = None,
    output: Any = None,
    conversation: str | int | UUID | None = None,
    owner: Any = None,
    stream: bool = False,
    **provider_options: Any,
) -> Reply:
    from ..llm.chat import Chat

    memory = Conversation.of_chat(conversation, owner)
    return await Chat(prompt, system, model, tools, output, stream, memory, provider_options).run(AWAITING)


def conversation(id: str | int | UUID, owner: Any = None) -> Conversation:
    """The handle of a conversation, to read or erase it."""
    return Conversation.named(id, owner)


def conversations(owner: Any = None) -> list[ConversationRecord]:
    """The records of an owner's conversations, latest first."""
    return block(listed(BLOCKING, owner))


async def aconversations(owner: Any = None) -> list[ConversationRecord]:
    return await listed(AWAITING, owner)
