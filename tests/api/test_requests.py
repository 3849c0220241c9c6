import codecs
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from agentspaces_django import agent, take
from tests.api.calling import API, allow, order, problem
from tests.support import until

JSON = {"Content-Type": "application/json"}


def with_extras(extras):
    return b'{"agent": "cook", "input": {"dish": "pie", "extras": %s}}' % extras


def test_an_invalid_request_names_the_field(api):
    helper = {"agent": "helper", "input": {"plates": 1}}
    for body, field, said in [
        ({"input": {}}, "agent", "required"),
        ({"agent": ["cook"], "input": {}}, "agent", "string"),
        ({"agent": "cook"}, "input", "required"),
        (order(input={}), "input", "'dish' is a required"),
        (order(input=None), "input", "object"),
        (order(7), "input", "dish: 7 is not"),
        (order("dodo"), "input", "dish: Value error, it is off the menu"),
        (helper, "type", "Dry or Wash"),
        (helper | {"type": "Wash", "input": {"plates": 99}}, "input", "plates < 10"),
        *((order(**{name: "x"}), name, "no such field") for name in ["tags", "space", "owner", "to"]),
    ]:
        refused = api.post("tasks/", json=body)
        assert problem(refused) == (400, "invalid", field)
        assert said in refused.json()["error"]["fields"][field]
    for wait in ["-1", "soon", "nan"]:
        assert problem(api.post(f"tasks/?wait={wait}", json=order())) == (400, "invalid", "wait")
    for key in ["", "k" * 256]:
        refused = api.post("tasks/", json=order(), headers={"Idempotency-Key": key})
        assert problem(refused) == (400, "invalid", "Idempotency-Key")


def test_a_body_must_be_a_json_object_in_utf8(api):
    deep = b"[" * 100_000 + b"]" * 100_000
    bad = [b"NaN", b"-Infinity", b'"\xff"', rb'"\ud800"', b"9" * 5000, deep]
    for body in [b"", b"{", b"[]", b"null", json.dumps(order()).encode("utf-16"), *map(with_extras, bad)]:
        assert problem(api.post("tasks/", content=body, headers=JSON)) == (400, "parse_error")
    assert problem(api.post("tasks/", content=with_extras(b"1e999"), headers=JSON)) == (
        400,
        "invalid",
        "input",
    )


def test_a_bom_chunks_and_fair_nesting_are_accepted(api):
    plain = with_extras(b"1")
    for body in [codecs.BOM_UTF8 + plain, iter([plain[:9], plain[9:]]), with_extras(b"[" * 150 + b"]" * 150)]:
        assert api.post("tasks/?wait=20", content=body, headers=JSON).json()["status"] == "done"


def test_every_error_has_one_shape(api, caplog):
    for route in ["", "nowhere/", "tasks", "tasks/a/b/", "%0A"]:
        assert problem(api.get(route)) == problem(api.post(route)) == (404, "not_found")
    for method in ["GET", "PUT", "DELETE", "OPTIONS"]:
        refused = api.request(method, "tasks/")
        assert (problem(refused), refused.headers["Allow"]) == ((405, "method_not_allowed"), "POST")
    assert problem(api.post("tasks/", data={"agent": "cook"})) == (415, "unsupported_media_type")
    assert problem(api.get("agents/?" + "a=1&" * 1001)) == (400, "invalid", "request")
    assert problem(api.post("tasks/", json=order("fugu"))) == (500, "error")
    assert "private detail" in caplog.text


def test_accept_and_format_change_nothing(api):
    assert api.get("agents/?format=api", headers={"Accept": "text/html"}).json()["count"] == 2


def test_the_limit_on_size_is_the_fleets_and_not_djangos(settings, configure, request):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100
    configure(API={"MAX_BODY": 1000})
    api, body = request.getfixturevalue("api"), with_extras(b"1")

    assert api.post("tasks/", content=body.ljust(1000), headers=JSON).status_code == 202
    assert problem(api.post("tasks/", content=body.ljust(1001), headers=JSON)) == (413, "too_large")
    assert api.get("agents/").status_code == 200


@pytest.mark.parametrize(
    "start",
    ["Content-Length: 3000000\r\n\r\n", f"Transfer-Encoding: chunked\r\n\r\n{2000:x}\r\n{' ' * 2000}\r\n"],
    ids=["declared", "chunked"],
)
def test_a_large_body_is_refused_before_it_has_arrived(configure, caller, user, host, start):
    configure(API={"MAX_BODY": 1000})
    token = caller(user).headers["Authorization"]
    head = f"POST {API}tasks/ HTTP/1.1\r\nHost: {host}\r\nAuthorization: {token}\r\n"
    with socket.create_connection(("127.0.0.1", int(host.split(":")[1])), timeout=10) as sender:
        sender.sendall(f"{head}Content-Type: application/json\r\n{start}".encode())

        assert sender.recv(12) == b"HTTP/1.1 413"


def test_each_user_has_a_rate(configure, caller, user, make_user):
    configure(API={"RATE": "2/hour"})
    by_token, by_session = caller(user), caller(user, "session")

    assert [each.get("agents/").status_code for each in (by_token, by_session)] == [200, 200]
    refused = by_token.post("tasks/", json=order())
    assert problem(refused) == (429, "throttled")
    assert 3500 < int(refused.headers["Retry-After"]) <= 3600
    assert caller(make_user()).get("agents/").status_code == 200


def test_racing_requests_are_all_counted_and_the_allowance_comes_back(configure, caller, user):
    configure(API={"RATE": "5/min"})
    api = caller(user)
    with ThreadPoolExecutor(12) as pool:
        assert sorted(pool.map(lambda _: api.get("agents/").status_code, range(12))) == [200] * 5 + [429] * 7

    configure(API={"RATE": "1/s"})
    until(lambda: api.get("agents/").status_code == 429)
    until(lambda: api.get("agents/").status_code == 200, timeout=5)


class Tree(BaseModel):
    branch: "Tree | None" = None


def test_input_too_deep_for_a_recursive_schema_is_a_400(caller, user):
    @agent
    class Pruner:
        @take
        def prune(self, tree: Tree) -> None:
            pass

    allow("local/pruner")
    body = b'{"agent": "pruner", "input": %s7%s}' % (b'{"branch":' * 195, b"}" * 195)

    assert problem(caller(user).post("tasks/", content=body, headers=JSON)) == (400, "invalid", "input")
