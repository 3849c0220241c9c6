from benchmarks.fleet.settings import *  # noqa: F403
from benchmarks.fleet.settings import AGENTSPACES, INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "benchmarks.wide"]
AGENTSPACES = AGENTSPACES | {
    "API": AGENTSPACES["API"] | {"MAX_BODY": 32 * 2**20},
    "MEMORY": {"ENABLED": True},
}
