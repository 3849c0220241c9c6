import threading

import pytest
from django.core.management import call_command
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import Fail
from agentspaces_django.tasks import following
from agentspaces_django.testing import Call, Say
from tests.project.agents import Question
from tests.support import text_of, until
from tests.web.sockets import frame, rest

UNICODE = 'é 日本語 👩‍👩‍👧 \u2028 \x00 "\\ مرحبا'


class Speech(BaseModel):
    text: str = ""


class Meeting(BaseModel):
    guest: str | None = None


class Minutes(BaseModel):
    pass


@pytest.fixture
def speak(run, user):
    """Submits a task whose handler gives `work(its take)`."""

    def speak(work):
        @agent
        class Speaker:
            @take(attempts=1)
            def speak(self, speech: Speech):
                return work(current_take())

        run(Speaker)
        return fleet.submit(Speech(), owner=user)

    return speak


def test_frames_arrive_as_they_happen_and_replay_from_any_cursor(speak, watch):
    gate = threading.Event()

    def work(held):
        held.emit_token(UNICODE)
        assert gate.wait(20)
        held.emit({UNICODE: float("inf")})
        held.emit_token("!")
        return UNICODE

    task = speak(work)
    socket = watch(task)
    frames = [frame(socket), frame(socket)]
    socket.send("Clients may say anything.")
    gate.set()
    more, code = rest(socket)
    frames += more

    assert [(each["type"], each["data"]) for each in frames] == [
        ("started", None),
        ("token", UNICODE),
        ("progress", {UNICODE: "Infinity"}),
        ("token", "!"),
        ("result", UNICODE),
    ]
    assert code == 1000
    assert {(f["task"], f["agent"], f["attempt"]) for f in frames} == {(task.id, "local/speaker", 1)}
    assert rest(watch(task)) == (frames, 1000)
    for seen, each in enumerate(frames, 1):
        assert rest(watch(task, f"after={each['cursor']}")) == (frames[seen:], 1000)


def test_a_reader_who_returns_after_compaction_ends_with_exactly_the_text(configure, speak, watch):
    configure(RETENTION={"TOKENS": "1ms"})
    gate = threading.Event()

    def work(held):
        held.emit_token("High ")
        assert gate.wait(20)
        held.emit_token("tide")

    task = speak(work)
    socket = watch(task)
    seen = [frame(socket), frame(socket)]
    gate.set()
    task.result(20)
    until(lambda: [each.type for each in task.events()].count("token") == 1)

    assert text_of(rest(watch(task))[0]) == "High tide"
    assert text_of(seen + rest(watch(task, f"after={seen[-1]['cursor']}"))[0]) == "High tide"


@pytest.mark.parametrize("cursor", ["abc", "-1", "1.5", "9" * 40, "%00", "%ff", "%D9%A3"])
def test_a_bad_cursor_closes_the_socket(watch, user, cursor):
    task = fleet.submit(Speech(), space="work", owner=user)
    assert rest(watch(task, f"after={cursor}")) == ([], 4400)


def test_a_slow_reader_loses_nothing_and_holds_no_one_up(speak, watch):
    gate, pieces = threading.Event(), [f"{n:08}" * 5000 for n in range(300)]

    def work(held):
        assert gate.wait(20)
        for piece in pieces:
            held.emit_token(piece)

    task = speak(work)
    slow = watch(task, max_queue=1, compression=None)
    gate.set()
    task.result(20)

    assert text_of(rest(watch(task, compression=None))[0]) == "".join(pieces)
    assert text_of(rest(slow)[0]) == "".join(pieces)


@pytest.mark.parametrize(
    ("error", "reason"), [(KeyError("private"), "it raised KeyError"), (Fail("No such port"), "No such port")]
)
def test_a_failure_shows_no_traceback_or_message(speak, watch, error, reason):
    def work(held):
        raise error

    frames, code = rest(watch(speak(work)))

    assert (frames[-1]["type"], code) == ("failed", 1000)
    assert reason in frames[-1]["data"]["reason"]
    assert not any(word in str(frames) for word in ("private", "Traceback", ".py"))


def test_a_task_that_expires_says_so(speak, watch, user):
    speak(lambda held: None)
    frames, code = rest(watch(fleet.submit(Minutes(), space="work", owner=user, lease="100ms")))

    assert ([each["type"] for each in frames], code) == (["expired"], 1000)


def test_children_and_later_stages_are_followed_unless_they_are_someone_elses(run, watch, user, make_user):
    @agent
    class Chair:
        @take
        def meet(self, meeting: Meeting) -> Minutes:
            fleet.call(Speech(text="ours"))
            fleet.call(Speech(text="theirs"), owner=meeting.guest)
            return Minutes()

        @take
        def speak(self, speech: Speech) -> None:
            current_take().emit_token(speech.text)

        @take
        def file(self, minutes: Minutes) -> str:
            return "filed"

    run(Chair)
    task = fleet.submit(Meeting(guest=str(make_user().pk)), owner=user)
    frames, code = rest(watch(task, "children=1"))

    assert (text_of(frames), frames[-1]["data"], code) == ("ours", "filed", 1000)
    assert len({each["task"] for each in frames}) == 3
    assert rest(watch(task))[0] == [each for each in frames if each["task"] == task.id]
    for seen, each in enumerate(frames, 1):
        assert rest(watch(task, f"children=1&after={each['cursor']}"))[0] == frames[seen:]


def test_a_task_that_vanishes_closes_the_socket(watch, user, monkeypatch):
    monkeypatch.setattr(following, "RECHECK", 0.05)
    socket = watch(fleet.submit(Speech(), space="work", owner=user))
    call_command("fleet", "purge", "--no-input")

    assert rest(socket) == ([], 4404)


def test_a_socket_outlives_a_redis_restart_and_a_new_one_is_told_to_try_again(own_redis, watch, user):
    task = fleet.submit(Speech(), space="work", owner=user)
    fleet.space("work").take(Speech, timeout=5)
    socket = watch(task)
    assert frame(socket)["type"] == "started"
    own_redis.kill()

    assert rest(watch(task)) == ([], 4503)
    own_redis.start().wait()
    task.cancel()
    frames, code = rest(socket)
    assert (frames[-1]["type"], code) == ("cancelled", 1000)


@pytest.mark.slow
def test_a_socket_that_keeps_reconnecting_ends_with_exactly_the_final_text(celery, web, model, watch, user):
    worker = celery(agents=["asker", "squarer"], wait=False)
    server = web()
    worker.wait()
    answer = f"{UNICODE} " * 10
    model.reply(
        Say("Let me work that out.", [Call("fleet_squarer", {"value": 7})], token_delay=0.02),
        Say(answer, token_delay=0.02),
    )
    task = fleet.submit(Question(text="Seven squared?"), owner=user)

    frames = []
    while not frames or frames[-1]["type"] != "result":
        socket = watch(task, f"after={frames[-1]['cursor'] if frames else ''}", host=server.host)
        frames.append(frame(socket))
        socket.close_socket() if len(frames) % 2 else socket.close()

    assert text_of(frames) == frames[-1]["data"]["text"] == answer
    assert frames == rest(watch(task, host=server.host))[0]
    assert '"value":49' in model.requests[1]["messages"][-1]["content"]
    assert "Traceback" not in server.output()
