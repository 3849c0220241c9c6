from tests.project.settings import *  # noqa: F403
from tests.project.settings import INSTALLED_APPS

INSTALLED_APPS = [each.replace("tests.project", "tests.deployment.project") for each in INSTALLED_APPS]
