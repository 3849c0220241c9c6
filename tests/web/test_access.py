import pytest
from pydantic import BaseModel
from websockets.exceptions import InvalidStatus

from agentspaces_django import fleet
from agentspaces_django.models import Token
from agentspaces_django.web import consumers
from tests.web.sockets import rest


class Wish(BaseModel):
    pass


class StaffToo:
    def allows(self, user, task, action):
        return action == "watch" and (user.is_staff or task.owner == str(user.pk))


class Broken:
    def allows(self, user, task, action):
        raise RuntimeError("private detail")


@pytest.fixture
def ended(user):
    """A task of `user` that has one event."""
    task = fleet.submit(Wish(), space="work", owner=user)
    task.cancel()
    return task


@pytest.fixture
def admits(watch):
    def admits(*args, **options):
        try:
            frames, code = rest(watch(*args, **options))
        except InvalidStatus as refusal:
            assert (refusal.response.status_code, bytes(refusal.response.body)) == (403, b"")
            return False
        assert ([each["type"] for each in frames], code) == (["cancelled"], 1000)
        return True

    return admits


def test_a_session_or_a_token_is_needed(admits, ended, browser, bearer, user):
    assert admits(ended, headers=browser.sent)
    assert admits(ended, headers=bearer(user))
    assert not admits(ended, headers={})
    assert not admits(ended, headers={"Cookie": "sessionid=madeup123456"})
    assert not admits(ended, headers=bearer(user, lifetime=-1))
    for wrong in ["Bearer", "Bearer asp_wrong", "Bearer é"]:
        assert not admits(ended, headers=browser.sent | {"Authorization": wrong})


def test_a_proxys_basic_authentication_leaves_the_session_working(admits, ended, browser):
    assert admits(ended, headers=browser.sent | {"Authorization": "Basic YTpi"})


def test_cookies_may_come_in_several_headers(admits, ended, browser):
    assert admits(ended, headers=[*browser.sent.items(), ("Cookie", "last=1")])


def test_a_session_from_before_a_new_secret_key_works_and_is_left_as_it_was(admits, ended, browser, settings):
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY], "a newer key"

    assert admits(ended, headers=browser.sent)
    assert admits(ended, headers=browser.sent)


def test_other_tasks_are_refused_like_ones_that_do_not_exist(admits, ended, make_user, bearer):
    assert not admits(ended, headers=bearer(make_user(is_staff=True, is_superuser=True)))
    for task in [fleet.submit(Wish(), space="work"), "0" * 32, "nonsense", "%00", "%F0%9F%8C%8A", "a/b"]:
        assert not admits(task)


def test_task_access_replaces_the_owner_rule(configure, admits, ended, make_user, bearer):
    configure(TASK_ACCESS=f"{__name__}.StaffToo")

    assert admits(ended, headers=bearer(make_user(is_staff=True)))
    assert not admits(ended, headers=bearer(make_user()))


@pytest.mark.parametrize("rule", ["Broken", "Missing"])
def test_a_faulty_rule_admits_no_one_and_shows_nothing(configure, admits, ended, caplog, rule):
    configure(TASK_ACCESS=f"{__name__}.{rule}")

    assert not admits(ended)
    assert ended.id in caplog.text


def test_only_trusted_origins_may_connect(admits, ended, browser, host):
    for origin in [f"http://{host}", f"https://{host}", "https://app.trusted.example"]:
        assert admits(ended, headers=browser.sent, origin=origin)
    for origin in [
        "https://other.example",
        "http://127.0.0.1:1",
        f"http://{host}.other.example",
        "http://app.trusted.example",
        "https://untrusted.example",
        "http://[",
        "null",
    ]:
        assert not admits(ended, headers=browser.sent, origin=origin)


def test_a_plain_http_page_may_not_open_a_secure_socket(admits, ended, browser, host):
    secure = browser.sent | {"X-Forwarded-Proto": "https"}

    assert admits(ended, headers=secure, origin=f"https://{host}")
    assert not admits(ended, headers=secure, origin=f"http://{host}")


def change(user, **fields):
    type(user).objects.filter(pk=user.pk).update(**fields)


@pytest.mark.parametrize("loss", ["logout", "password", "deactivated", "token", "rule"])
def test_losing_access_closes_an_open_socket(watch, configure, monkeypatch, browser, bearer, user, loss):
    monkeypatch.setattr(consumers, "ACCESS_INTERVAL", 0.05)
    configure(TASK_ACCESS=f"{__name__}.StaffToo")
    change(user, is_staff=True)
    headers = browser.sent if loss in ("logout", "password") else bearer(user)
    socket = watch(fleet.submit(Wish(), space="work"), headers=headers)
    with pytest.raises(TimeoutError):
        socket.recv(0.15)

    {
        "logout": browser.logout,
        "password": lambda: change(user, password="changed"),
        "deactivated": lambda: change(user, is_active=False),
        "token": Token.objects.filter(user=user).delete,
        "rule": lambda: change(user, is_staff=False),
    }[loss]()

    assert rest(socket) == ([], 4403)
