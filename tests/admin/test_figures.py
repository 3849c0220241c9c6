import pytest

from agentspaces_django.admin.console.figures import age


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(None, ""), (-1, "0 s"), (59.9, "59 s"), (90, "1 min 30 s"), (3660, "1 h 1 min"), (90_000, "1 d 1 h")],
)
def test_an_age_has_at_most_two_units(seconds: float | None, shown: str) -> None:
    assert age(seconds) == shown
