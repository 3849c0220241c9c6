from datetime import timedelta

import pytest

from agentspaces_django import conf
from agentspaces_django.durations import seconds
from agentspaces_django.exceptions import InvalidInput, Misconfigured


def test_empty_settings_work_and_none_means_the_default(settings, monkeypatch):
    monkeypatch.delenv("REDIS_URL", raising=False)
    settings.AGENTSPACES = {}
    empty = conf.settings()
    assert (empty.redis_url, empty.group, empty.spaces) == ("redis://127.0.0.1:6379/0", "default", ("work",))
    settings.AGENTSPACES = {"GROUP": None, "TOOLS": {"TIMEOUT": None}}
    assert conf.settings() == empty


def test_the_environments_url_is_checked_unless_the_setting_replaces_it(settings, monkeypatch):
    monkeypatch.setenv("REDIS_URL", "127.0.0.1:6379")
    settings.AGENTSPACES = {}
    with pytest.raises(Misconfigured, match="variable REDIS_URL"):
        conf.settings()
    settings.AGENTSPACES = {"REDIS_URL": "unix:///tmp/redis.sock?db=2"}
    assert conf.settings().redis_url.startswith("unix")


def test_a_set_of_spaces_has_the_same_first_in_every_process(configure, settings):
    settings.AGENTSPACES = {"SPACES": set("hgfedcba")}
    assert conf.settings().spaces == tuple("abcdefgh")


@pytest.mark.parametrize(
    ("given", "value"),
    [(2, 2), ("500ms", 0.5), ("2m", 120), ("1h30m", 5400), ("1.5h", 5400), (timedelta(days=1), 86400)],
)
def test_durations(given, value):
    assert seconds(given, "lease") == value


@pytest.mark.parametrize(
    "given", ["", "soon", "1.2.3s", ".s", "-1s", -1, True, None, [1], float("nan"), 1e99]
)
def test_bad_durations(given):
    with pytest.raises(InvalidInput, match="timeout="):
        seconds(given, "timeout", allow_zero=True)
