import pytest
import requests
import schemathesis
from drf_spectacular.validation import validate_schema
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.api.calling import API, order

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


@pytest.fixture
def unthrottled(configure):
    configure(API={"RATE": "100000/s", "MAX_WAIT": "50ms"})


def test_the_schema_is_valid_and_has_only_these_routes(caller, user):
    schema = caller(user).get("schema/").json()
    validate_schema(schema)

    assert [path.removeprefix(API) for path in schema["paths"]] == [
        "agents/",
        "agents/{agent}/",
        "tasks/",
        *(f"tasks/{{id}}/{rest}" for rest in ["", "cancel/", "events/", "result/"]),
        "usage/",
    ]


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_undescribed_answer(unthrottled, api, host):
    schema = schemathesis.openapi.from_dict(api.get("schema/").json())
    ids = [api.post("tasks/", json=order(dish)).json()["id"] for dish in ["pie", "burnt", "air"]]
    session, statuses = requests.Session(), set()
    session.trust_env = False

    for found in schema.get_all_operations():
        cases = st.one_of(
            [found.ok().as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        )

        @settings(
            max_examples=25,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.sampled_from([None, *ids]))
        def fuzz(case, real):
            # Made-up names would get no further than a 404.
            if real and "id" in case.path_parameters:
                case.path_parameters["id"] = real
            if real and isinstance(case.body, dict):
                case.body = order(input={"dish": "pie", "extras": case.body.get("input")}) | (
                    {"input": case.body.get("input")} if real == ids[0] else {}
                )
            token = {"Authorization": api.headers["Authorization"]}
            response = case.call(f"http://{host}", session=session, headers=token, allow_redirects=False)
            statuses.add(response.status_code)
            case.validate_response(response, checks=CHECKS)

        fuzz()
    session.close()

    assert statuses >= {200, 202, 400, 404, 409}
