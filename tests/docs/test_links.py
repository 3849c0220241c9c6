from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import NAMES, ROOT, page


def resolves(source, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = (source.parent / unquote(parts.path)).resolve() if parts.path else source
    if not (target.is_relative_to(ROOT) and target.exists()):
        return False
    return not parts.fragment or parts.fragment in page(str(target.relative_to(ROOT))).anchors


@pytest.mark.parametrize("name", NAMES)
def test_every_link_and_anchor_resolves(name):
    assert [link for link in page(name).links if not resolves(page(name).path, link)] == []


def test_the_readme_links_to_every_page():
    linked = {urlsplit(link).path for link in page("README.md").links}
    assert {name for name in NAMES if name.startswith("docs/")} - linked == set()


def test_a_broken_link_is_noticed():
    links = ["docs/agents.md#take", "docs/agents.md#nowhere", "docs/nothing.md", "#nowhere"]
    assert [resolves(ROOT / "README.md", link) for link in links] == [True, False, False, False]
