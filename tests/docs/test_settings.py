import ast
import re
from collections import defaultdict
from dataclasses import MISSING

from agentspaces_django import conf
from agentspaces_django.conf.readers import read_section
from agentspaces_django.durations import seconds
from tests.docs.pages import NAMES, page, spans
from tests.docs.surface import KEYS, SECTIONS


def keys_of(row):
    """A table's first column may name a section, and `A.B`, `.C` stands for A.B and A.C."""
    section = next((f"{each}." for each in re.findall(r"\w+", row.columns[0]) if each in SECTIONS), "")
    found = []
    for said in spans(row.cells[0]):
        found.append(found[-1].rpartition(".")[0] + said if found and said[0] == "." else section + said)
    return [each for each in found if each in KEYS]


def described():
    """For each key, the pages that have a row for it."""
    found = defaultdict(set)
    for name in set(NAMES) - {"docs/reference.md"}:
        for row in page(name).rows:
            for key in keys_of(row) if "Default" in row.columns or row.columns[0] == "Setting" else ():
                found[key].add(name)
    return found


def indexed():
    """Each key in settings.md, with the page that it sends the reader to."""
    for row in page("docs/settings.md").rows:
        if row.columns[1] == "Default":
            yield from ((key, "docs/settings.md") for key in spans(row.cells[0]))
        elif row.columns[0] == "Section":
            section = "".join(f"{each}." for each in spans(row.cells[0]))
            target = re.search(r"\]\(([\w.-]+)", row.cells[2])[1]
            yield from ((section + key, f"docs/{target}") for key in spans(row.cells[1]))


def value_of(text):
    """The value, if a default is one literal, number, duration or size."""
    text = text.strip("`")
    if size := re.fullmatch(r"(\d+) MiB", text):
        return int(size[1]) * 2**20
    if duration := re.fullmatch(r'"?(\d+ ?(ms|s|m|min|h|days))"?', text):
        return seconds(duration[1], "A default")
    try:
        value = ast.literal_eval(re.sub(r"(?<=\d),(?=\d{3})", "", text))
    except (SyntaxError, ValueError):
        return MISSING
    return tuple(value) if isinstance(value, list) else value


def test_the_index_has_every_key_once():
    assert sorted(key for key, _ in indexed()) == sorted(KEYS)


def test_each_key_is_described_once_and_where_the_index_says():
    assert described() == {key: {name} for key, name in indexed()}


def test_the_defaults_are_the_real_ones():
    said = {
        key: KEYS[key].metadata["read"](value, key)
        for name in NAMES
        for row in page(name).rows
        for key in keys_of(row)[:1]
        if row.columns[1] == "Default" and (value := value_of(row.cells[1])) is not MISSING
    }
    assert len(said) > len(KEYS) / 2
    assert said == {key: KEYS[key].default for key in said}


def test_no_page_names_a_key_that_does_not_exist():
    named = {
        each.content
        for name in NAMES
        for each in page(name).inline
        if each.type == "code_inline" and re.fullmatch(r"[A-Z_]+(\.[A-Z_]+)+", each.content)
    }
    assert {key for key in named if key.partition(".")[0] in SECTIONS} - KEYS.keys() == set()


def test_every_example_of_the_settings_is_accepted():
    class Environment(dict):
        def __missing__(self, name):
            return "k" * 40

    examples = [
        statement.value
        for name in NAMES
        for block in page(name).blocks
        if block.language == "python"
        for statement in ast.parse(block.code).body
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "AGENTSPACES"
    ]
    assert examples
    for example in examples:
        given = eval(ast.unparse(example).replace("os.environ", "environ"), {"environ": Environment()})
        read_section(conf.Settings, given, "AGENTSPACES")
