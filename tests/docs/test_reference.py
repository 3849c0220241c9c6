import inspect
import re
import tomllib
import typing
from pydoc import locate

import pytest
from django.dispatch import Signal

import agentspaces_django
from agentspaces_django import bridge, signals, testing
from tests.docs.pages import NAMES, ROOT, page, spans
from tests.docs.surface import FLEET, KEYS, SCOPE, find, signature

REFERENCE = page("docs/reference.md")
ROWS = {re.search(r"[\w.]+", row.cells[0])[0]: row for row in REFERENCE.rows if row.columns[0] == "Name"}
TWINS = {
    name: f"{name.rpartition('.')[0]}.{twin}"
    for name, row in ROWS.items()
    if row.columns[-1] == "Async"
    for twin in spans(row.cells[-1])
}

# Every public instance method of these is for users.
HANDLES = [
    "Task",
    "Space",
    "HeldEntry",
    "Conversation",
    "fleet.votes",
    "fleet.aggregates",
    "fleet.documents",
    "fleet_test",
]


def test_every_public_name_is_listed():
    public = {
        *agentspaces_django.__all__,
        *(f"fleet.{name}" for name in FLEET),
        *(f"bridge.{name}" for name in bridge.__all__),
        *(f"testing.{name}" for name in testing.__all__),
        *(f"signals.{name}" for name, each in vars(signals).items() if isinstance(each, Signal)),
        *(name for name, each in SCOPE.items() if inspect.isclass(each) and issubclass(each, Exception)),
        *(
            f"{handle}.{name}"
            for handle in HANDLES
            for name, _ in inspect.getmembers(find(handle), inspect.isroutine)
            if not name.startswith("_") and inspect.isfunction(inspect.getattr_static(find(handle), name))
        ),
    }
    assert public - ROWS.keys() - set(TWINS.values()) == set()


def test_the_signatures_are_the_real_ones():
    said, real = {}, {}
    for name, row in ROWS.items():
        target = find(name)
        if "(" in row.cells[0] or inspect.isroutine(target):
            said[name], real[name] = row.cells[0].strip("`@"), name + signature(target)
    for name, twin in TWINS.items():
        said[twin], real[twin] = signature(find(name)), signature(find(twin))
    assert said == real


@pytest.mark.parametrize("heading", ["Declarations", "Tasks", "Votes and aggregates", "Usage"])
def test_the_options_behind_double_stars_are_named(heading):
    section = re.search(rf"^## {heading}\n(.*?)^## ", REFERENCE.path.read_text(), re.M | re.S)[1]
    options = set()
    for target in [find(name) for name, row in ROWS.items() if row.heading == heading]:
        for form in [target, *typing.get_overloads(target)] if inspect.isroutine(target) else []:
            for each in inspect.signature(form, eval_str=True).parameters.values():
                if typing.get_origin(each.annotation) is typing.Unpack:
                    options |= typing.get_args(each.annotation)[0].__annotations__.keys()
                elif each.kind == each.KEYWORD_ONLY:
                    options.add(each.name)
    assert options and options - set(re.findall(r"\w+", " ".join(spans(section)))) == set()


def test_the_exceptions_have_their_real_parents():
    said = {name: spans(row.cells[1]) for name, row in ROWS.items() if row.heading == "Exceptions"}
    assert said and said == {name: [each.__name__ for each in find(name).__bases__] for name in said}


def test_every_extension_point_has_its_methods():
    said = {
        row.cells[0].strip("`"): spans(row.cells[1]) for row in REFERENCE.rows if row.columns[0] == "Setting"
    }
    real = {}
    for name, field in KEYS.items():
        if methods := field.metadata.get("methods"):
            default = locate(field.default or "agentspaces_django.trust.authorizers.Authorizer")
            real[name] = [method + signature(getattr(default, method)) for method in methods]
    assert said == real


def test_no_page_calls_something_that_the_fleet_lacks():
    pattern = r"(?<![\w./-])((?:fleet|bridge|fleet_test)(?:\.\w+)+)\("
    named = {each for name in NAMES for each in re.findall(pattern, page(name).path.read_text())}
    named.remove("fleet.toolCallbacks")  # Java's.
    # The fixture's `model` exists only on an instance.
    assert named and all(
        callable(find(each.replace("fleet_test.model", "testing.ScriptedModel"))) for each in named
    )


def test_the_architecture_lists_the_packages_in_their_layers():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    rows = [row for row in page("docs/architecture.md").rows if row.heading == "Packages"]
    layered = [name for layer in contracts[0]["layers"] for name in layer.split(" | ")]
    assert [name for row in rows for name in spans(row.cells[0])] == layered
