"""What a `manage.py` command loads. Each case is a new process, in a project with the admin and our URLs."""

import os
import subprocess
import sys

import pytest

SLOW_LIBRARIES = {
    *("cryptography", "nacl"),
    *("aiohttp", "celery", "channels", "drf_spectacular", "fastembed", "httpx2", "jsonschema", "jwt", "mcp"),
    *("numpy", "openai", "opentelemetry", "prometheus_client", "redis", "rest_framework", "uvloop"),
}
OURS = ("admin.built_in", "coordination", "fleet.public", "group", "operating", "runtime", "tasks")
NEVER = SLOW_LIBRARIES | {f"agentspaces_django.{name}" for name in OURS}
ONLY_FOR_AGENTS = {"msgpack", "pydantic", "pydantic_core"}

SETTINGS = """
from fleetadmin.settings import MIDDLEWARE, TEMPLATES

SECRET_KEY = "for tests"
ROOT_URLCONF = "shop.urls"
INSTALLED_APPS = [
    *(f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "messages", "sessions")),
    "agentspaces_django",
    "shop",
]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
"""
URLS = """
from django.contrib import admin
from django.urls import include, path

urlpatterns = [path("admin/", admin.site.urls), path("agentspaces/", include("agentspaces_django.urls"))]
"""
ADMIN = """
from agentspaces_django.admin.console import panel

panel("discovery", "The shop's own")(lambda user: "")
"""
AGENTS = """
from pydantic import BaseModel

from agentspaces_django import Fail, Retry, agent, fleet, take

class Question(BaseModel):
    text: str

@agent
class Answerer:
    @take
    def answer(self, question: Question) -> str:
        return fleet.chat(question.text).text
"""
CHECK = "from django.core.management import call_command; call_command('check')"
LOADED = "import sys; print(*sys.modules)"


@pytest.fixture
def shop(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    for name, source in {"__init__": "", "settings": SETTINGS, "urls": URLS, "admin": ADMIN}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def said(shop, *statements):
    code = "\n".join(["import django; django.setup()", *statements])
    path = os.pathsep.join([str(shop.parent), *sys.path])
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "shop.settings", "PYTHONPATH": path}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True)


def test_a_project_with_no_agents_loads_nothing_heavy(shop):
    reverse = "from django.urls import reverse; reverse('agentspaces:tasks')"
    loaded = set(said(shop, CHECK, reverse, LOADED).split())
    assert {"agentspaces_django.admin", "agentspaces_django.web.api.urls"} <= loaded
    assert not loaded & (NEVER | ONLY_FOR_AGENTS)


def test_agents_are_declared_and_checked_without_loading_what_runs_them(shop):
    (shop / "agents.py").write_text(AGENTS)
    loaded = set(said(shop, CHECK, LOADED).split())
    assert {"shop.agents", "agentspaces_django.agents.handlers"} <= loaded
    assert not loaded & NEVER


def test_a_projects_panel_replaces_ours_though_ours_are_loaded_later(shop):
    load = (
        "from agentspaces_django.admin import built_in; from agentspaces_django.admin.console import panels"
    )
    assert said(shop, load, "print(panels.panels['discovery'].title)") == "The shop's own\n"


def test_every_page_names_a_view():
    from django.utils.module_loading import import_string

    from agentspaces_django.admin.routes import PAGES

    assert all(callable(import_string(f"agentspaces_django.admin.{page.view}")) for page in PAGES)
