"""The public names and settings, as the source has them."""

import inspect
from dataclasses import MISSING, fields, is_dataclass
from functools import reduce
from importlib import import_module
from pathlib import Path

import agentspaces_django
from agentspaces_django import asgi, bridge, conf, exceptions, fleet, routing, signals, testing
from agentspaces_django.admin import console
from agentspaces_django.agents.cards import Card
from agentspaces_django.coordination.votes import Tally
from agentspaces_django.llm.chat import Reply
from agentspaces_django.runtime.take import Take
from agentspaces_django.tasks.spaces import HeldEntry, Space
from agentspaces_django.testing.inline import FleetTest
from agentspaces_django.tools.tool import ToolSet

PACKAGE = Path(agentspaces_django.__file__).parent
PUBLIC = [
    import_module(f"agentspaces_django.{path.parent.name}.public") for path in PACKAGE.glob("*/public.py")
]
FLEET = {name for module in (fleet, *PUBLIC) for name in module.__all__}

# What the first word of a name in the manual stands for.
SCOPE = {
    **{name: getattr(agentspaces_django, name) for name in agentspaces_django.__all__},
    **{
        each.__name__.rpartition(".")[2]: each
        for each in (asgi, bridge, console, fleet, routing, signals, testing)
    },
    **{
        name: each
        for name, each in vars(exceptions).items()
        if inspect.isclass(each) and issubclass(each, Exception)
    },
    **{each.__name__: each for each in (Card, HeldEntry, Reply, Space, Take, Tally, ToolSet)},
    "Conversation": fleet.Conversation,
    "Task": fleet.Task,
    "fleet_test": FleetTest,
}


def find(name):
    first, *rest = name.split(".")
    return reduce(getattr, rest, SCOPE[first])


def signature(target):
    """Without `self` and annotations. A default that is made afresh each time is `...`."""
    given = [each for each in inspect.signature(target).parameters.values() if each.name != "self"]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in given])
    return str(bare).replace("'", '"').replace("<factory>", "...")


def keys(section=conf.Settings, prefix=""):
    """Every setting, by its dotted name, with its field."""
    for each in fields(section):
        name = prefix + each.name.upper()
        if each.default is MISSING and is_dataclass(each.default_factory):
            yield from keys(each.default_factory, f"{name}.")
        else:
            yield name, each
        if name == "PROVIDERS":
            yield from keys(conf.Provider, "PROVIDERS.<name>.")


KEYS = dict(keys())
SECTIONS = {name.partition(".")[0] for name in KEYS if "." in name}
