import pytest
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from pydantic import BaseModel, SecretStr

from agentspaces_django import agent, take


class Query(BaseModel):
    size: int


class Twin(BaseModel):
    __entry_type__ = "Query"


class Login(BaseModel):
    password: SecretStr


def check():
    """What `manage.py check` complains of."""
    try:
        call_command("check", "--tag", "agentspaces")
    except SystemCheckError as error:
        return str(error)
    return ""


def handler(hint=Query, returns=None, **options):
    def work(self, entry):
        pass

    work.__annotations__ = {"entry": hint, "return": returns} if hint else {}
    return take(**options)(work)


def declare(name="Clerk", **members):
    return agent(type(name, (), members))


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"SPACE": ["work"]}, "Did you mean 'SPACES'"),
        ({"group": "a"}, "Did you mean 'GROUP'"),
        ({"SPACES": "work"}, "must be a list"),
        ({"GROUP": "a}b"}, "letters, digits"),
        ({"TOOLS": True}, "must be a dict"),
        ({"TOOLS": {"TIMEOUT": "soon"}}, "['TOOLS']['TIMEOUT']='soon' is not a duration"),
        ({"WORKER": {"CONCURRENCY": 0}}, "1 or more"),
        ({"PROVIDERS": {"a": {"URL": "x"}}}, "Choose from: API_KEY, BASE_URL"),
        ({"REDIS_URL": "127.0.0.1:6379"}, "redis://"),
        ({"REDIS_URL": "redis://:hun/ter2@127.0.0.1:6379/0"}, "percent-encoded"),
        ({"REDIS_URL": "redis://127.0.0.1:6379/fleet"}, "redis://host:6379/0"),
        ({"TASK_ACCESS": "nowhere.Rule"}, "No module named 'nowhere'"),
        ({"TASK_ACCESS": "builtins.object"}, "needs a method allows()"),
        ({"PEER_KEY": "short"}, "at least 32 characters"),
        ({"CONTENT_KEY": ["k" * 32, "short"]}, "at least 32 characters"),
        ({"AGENT_KEYS": {"clrek": "k" * 32}}, "Did you mean 'clerk'"),
        ({"AUTHORIZER": "builtins.object"}, "needs a method permits()"),
        ({"AGENTS": ["clrek"]}, "Did you mean 'clerk'"),
    ],
)
def test_a_wrong_setting_fails_with_advice(configure, given, advice):
    declare(work=handler())
    assert check() == ""
    configure(**given)
    assert advice in check()
    assert "ter2" not in check()


@pytest.mark.parametrize(
    ("location", "options", "shared"),
    [
        ("redis://localhost", {}, True),
        (["redis://:password@127.0.0.1:6379/0", "redis://127.0.0.1:6380"], {}, True),
        ("redis://127.0.0.1:6379/0,redis://127.0.0.1:6380/0", {}, True),
        ("redis://127.0.0.1:6379/1", {}, False),
        ("redis://127.0.0.1:6379", {"db": "1"}, False),
        ("redis://127.0.0.1:6380/0", {}, False),
        ("127.0.0.1:6379", {}, False),
    ],
)
def test_a_cache_in_the_fleets_database_fails(configure, settings, location, options, shared):
    configure(REDIS_URL="redis://127.0.0.1:6379/0")
    backend = "django.core.cache.backends.redis.RedisCache"
    settings.CACHES = {"default": {"BACKEND": backend, "LOCATION": location, "OPTIONS": options}}
    assert ("cache.clear() would delete" in check()) == shared


@pytest.mark.parametrize(
    ("members", "advice"),
    [
        ({}, "Decorate a method with @take"),
        ({"work": handler(), "__init__": lambda self, client: None}, "__init__ must need none"),
        ({"work": take(lambda self: None)}, "self and one entry"),
        ({"work": take(lambda self, entry: (yield))}, "cannot yield"),
        ({"work": take(handler())}, "a handler twice"),
        ({"work": handler(None)}, "a type hint"),
        ({"work": handler(dict)}, "pydantic model or a dataclass"),
        ({"work": handler(Query | Login)}, "its own method"),
        ({"work": handler([Query])}, "one entry class"),
        ({"work": handler("Missing")}, "Import that name"),
        ({"work": handler("pytest.Missing")}, "cannot be read"),
        ({"work": handler(Login)}, "secret field"),
        ({"work": handler(returns=Twin | None)}, "__entry_type__"),
        ({"work": handler(space="jobs")}, "{\"SPACES\": ['work', 'results', 'jobs']}"),
        ({"work": handler(result_space="result")}, "Did you mean 'results'"),
        ({"work": handler(lease="long")}, "not a duration"),
        ({"work": handler(attempts=0)}, "attempts=0"),
        ({"work": handler(concurrency="2")}, "concurrency='2'"),
        ({"work": handler(where="sise > 1")}, "Did you mean 'size'"),
        ({"work": handler(tags="a b")}, "tag name"),
    ],
)
def test_a_wrong_declaration_fails_with_advice(members, advice):
    declare(**members)
    assert advice in check()


def test_two_agents_cannot_share_a_name():
    declare("Clerk", work=handler())
    declare("clerk", work=handler())
    assert "@agent(name=...)" in check()


def test_handlers_on_a_class_that_is_no_agent(monkeypatch):
    base = type("Base", (), {"work": handler()})
    monkeypatch.setattr("tests.project.agents.Base", base, raising=False)
    assert "Base has handlers, but would never run" in check()

    agent(type("Heir", (base,), {}))
    assert check() == ""
