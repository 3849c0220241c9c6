import json
import subprocess
import sys

import httpx2
import openai
import pytest
from django.db import transaction
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from agentspaces_django import Retry, agent, asset, current_take, fleet, notify, take
from agentspaces_django.testing import Call, HttpError, Say
from agentspaces_django.testing.processes import free_port
from tests.project.agents import Question, notes
from tests.serving.conftest import serve  # noqa: F401
from tests.serving.parts import SERVED
from tests.support import until

SECRET = "swordfish"


class Ticket(BaseModel):
    text: str


class Lookup(BaseModel):
    text: str


class Resolution(BaseModel):
    text: str


class Spans:
    def __init__(self):
        self.exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.provider, self.request = provider, provider.get_tracer("site").start_as_current_span

    def all(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        return until(lambda: [each for each in self.all() if each.name.startswith(name)])

    def paths(self):
        """Each span's name, after those of its ancestors."""
        by_id = {each.context.span_id: each for each in self.all()}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, by_id.values()))


@pytest.fixture
def spans(monkeypatch, configure):
    made = Spans()
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", made.provider)
    configure(TRACING={"ENABLED": True})
    return made


def shout(text: str) -> str:
    return text.upper()


def desk():
    @agent
    class Desk:
        @take
        def answer(self, ticket: Ticket) -> Resolution:
            return Resolution(text=fleet.chat(ticket.text, tools=[shout, fleet.tools(["finder"])]).text)

    @agent
    class Finder:
        @take
        async def find(self, lookup: Lookup) -> str:
            await fleet.afetch("shelf")
            return (await fleet.achat(lookup.text, stream=True)).text

    @agent
    class Archive:
        @notify
        def file(self, resolution: Resolution) -> None:
            pass

        @asset
        def shelf(self) -> list[dict]:
            return []

    return Desk, Finder, Archive


def resolve_a_ticket(spans, run, model):
    run(*desk())
    [finder] = fleet.tools(["finder"]).definitions()
    name = finder["function"]["name"]
    calls = [Call("shout", {"text": SECRET}), Call(name, {"text": SECRET}), Call(SECRET)]
    model.reply(Say(calls=calls), f"Found {SECRET}", f"It is {SECRET}")
    with spans.request("POST /tickets"), transaction.atomic():
        task = fleet.submit(Ticket(text=SECRET))
    task.result(20)
    until(lambda: len(spans.named("invoke_agent archive")) == 2)
    return task, name


def test_one_trace_follows_a_request_through_tasks_tools_models_and_reactions(spans, run, model):
    task, tool = resolve_a_ticket(spans, run, model)

    top = "POST /tickets > invoke_agent desk"
    child = f"{top} > execute_tool {tool} > invoke_agent finder"
    assert spans.paths() == sorted(
        [
            "POST /tickets",
            top,
            *[f"{top} > chat scripted"] * 2,
            f"{top} > execute_tool",
            f"{top} > execute_tool shout",
            f"{top} > execute_tool {tool}",
            child,
            f"{child} > invoke_agent archive",
            f"{child} > chat scripted",
            f"{top} > invoke_agent archive",
        ]
    )
    [attempt] = spans.named("invoke_agent desk")
    assert attempt.attributes["agentspaces.task.id"] == task.id
    chats = [each.attributes for each in spans.named("chat")]
    assert [each["gen_ai.response.finish_reasons"] for each in chats] == [
        ("tool_calls",),
        ("stop",),
        ("stop",),
    ]
    assert sum(each["gen_ai.usage.output_tokens"] for each in chats) == fleet.usage().output_tokens > 0
    assert {each["gen_ai.response.model"] for each in chats} == {"scripted"}
    assert [each.name for each in spans.all() if not each.status.is_ok] == ["execute_tool"]
    assert SECRET not in "".join(each.to_json() for each in spans.all()).lower()


def test_content_is_recorded_when_asked_for(spans, configure, run, model):
    configure(TRACING={"ENABLED": True, "CONTENT": True})
    resolve_a_ticket(spans, run, model)

    _, streamed, last = (each.attributes for each in spans.named("chat"))
    assert json.loads(streamed["gen_ai.output.messages"]) == [
        {
            "role": "assistant",
            "parts": [{"type": "text", "content": f"Found {SECRET}"}],
            "finish_reason": "stop",
        }
    ]
    asked, called, answered, *_ = json.loads(last["gen_ai.input.messages"])
    assert asked == {"role": "user", "parts": [{"type": "text", "content": SECRET}]}
    assert (called["parts"][0]["name"], answered["parts"][0]["response"]) == ("shout", SECRET.upper())
    assert spans.named("execute_tool shout")[0].attributes["gen_ai.tool.call.result"] == SECRET.upper()


def test_attempts_share_a_trace_and_a_replayed_call_has_no_span(spans, run, model):
    @agent
    class Shaky:
        @take
        def answer(self, ticket: Ticket) -> None:
            fleet.chat("Go", tools=[shout])
            if current_take().attempt == 1:
                raise Retry(0) from ValueError(SECRET)

    run(Shaky)
    model.reply(Say(calls=[Call("shout", {"text": "a"})]), "First", "Second")
    fleet.call(Ticket(text=""), timeout=20)

    first, second = spans.named("invoke_agent")
    assert first.parent.span_id == second.parent.span_id == spans.named("send Ticket")[0].context.span_id
    assert (first.attributes["error.type"], second.attributes["agentspaces.task.attempt"]) == ("Retry", 2)
    assert len(spans.named("chat")) == len(model.requests)
    assert len(spans.named("execute_tool")) == 1
    assert SECRET not in first.to_json()


@SERVED
def test_a_served_call_is_counted_once_under_its_caller(spans, serve, model):  # noqa: F811
    serve()
    model.reply("Hello")
    with spans.request("GET /"):
        fleet.chat("Hi", temperature=0.5)

    [server] = spans.named("invoke_agent model_server")
    assert f"GET / > {server.name} > chat scripted" in spans.paths()
    [chat] = spans.named("chat")
    assert chat.attributes["gen_ai.request.temperature"] == 0.5
    assert chat.attributes["gen_ai.usage.input_tokens"] > 0


def test_a_call_that_goes_wrong_says_how(spans, configure, model):
    ask = {"model": "scripted", "messages": [{"role": "user", "content": "Hi"}]}
    model.reply(HttpError(400), Say("one two three four", break_after=2))
    with pytest.raises(openai.BadRequestError):
        fleet.openai().chat.completions.create(**ask)
    with pytest.raises((openai.APIError, httpx2.TransportError)):
        list(fleet.openai().chat.completions.create(**ask, stream=True))
    configure(PROVIDERS={"default": {"BASE_URL": f"http://127.0.0.1:{free_port()}/v1"}})
    with pytest.raises(openai.APIConnectionError):
        fleet.openai(max_retries=0).chat.completions.create(**ask)

    kinds = [each.attributes.get("error.type") for each in spans.named("chat")]
    assert kinds == ["400", "RemoteProtocolError", "ConnectError"]


def test_nothing_is_recorded_when_it_is_off(spans, configure, run, model):
    configure(TRACING={})
    run(*desk())
    model.reply("Done")
    with spans.request("GET /"):
        fleet.call(Ticket(text=""), timeout=20)
    assert spans.paths() == ["GET /"]


@pytest.mark.slow
def test_the_extras_are_not_imported_unless_they_are_used():
    code = "import django, sys; django.setup(); import agentspaces_django.fleet.public; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"agentspaces_django.observing.tracing", "prometheus_client"} & set(modules.split())


@pytest.mark.slow
def test_a_pool_process_continues_the_trace_and_exports_it_before_it_leaves(spans, celery, model, tmp_path):
    worker = celery("--include", "tests.observing.exporting", env={"TEST_SPANS": str(tmp_path / "spans")})
    model.reply("Yes")
    with spans.request("GET /") as request:
        fleet.call(Question(text="Well?"), timeout=30)
    worker.stop()

    exported = {
        each["name"]: each["context"]["trace_id"] for each in map(json.loads, notes(tmp_path / "spans"))
    }
    assert exported == dict.fromkeys(
        ["invoke_agent asker", "chat scripted"], f"0x{request.context.trace_id:032x}"
    )
