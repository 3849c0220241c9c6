from benchmarks.project.settings import *  # noqa: F403
from benchmarks.project.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS[:-1], "benchmarks.coordination"]
