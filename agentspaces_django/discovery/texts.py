"""What is embedded of a handler. It leaves out the peer and the tool's name, which vary by deployment."""

import re

from ..assets.catalog import Asset
from ..space.filters import Schema
from ..tools.agent_tool import AgentTool
from ..tools.printable import printable

LONGEST = 2000

_JOINTS = re.compile(r"[_.\-]+|(?<=[a-z0-9])(?=[A-Z])")


def text_of(item: AgentTool | Asset) -> str:
    if isinstance(item, Asset):
        said = f"{_words(item.name)}: {printable(item.description)}\n"
    else:
        said = f"{_words(item.card.name)}: {item.description}\n"
        said += f"{_words(item.skill.method)} {_words(item.skill.type)}: "
    return printable(said + _inputs(item.parameters), LONGEST)


def _words(name: str) -> str:
    return _JOINTS.sub(" ", name).lower()


def _inputs(schema: Schema) -> str:
    fields, said = schema.get("properties"), []
    for name, field in fields.items() if isinstance(fields, dict) else ():
        about = field.get("description") if isinstance(field, dict) else None
        said.append(f"{_words(name)} ({about})" if about else _words(name))
    return ", ".join(said)
