import json
import os

from benchmarks.project.settings import *  # noqa: F403
from benchmarks.project.settings import AGENTSPACES, INSTALLED_APPS

INSTALLED_APPS = [*(each for each in INSTALLED_APPS if each != "benchmarks.project"), "benchmarks.fleet"]
AGENTSPACES = AGENTSPACES | json.loads(os.environ.get("BENCH_SETTINGS", "{}"))
