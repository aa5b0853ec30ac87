# SPDX-License-Identifier: Apache-2.0
"""The manual's links lead somewhere, and the README leads to every page."""

import re

import pytest
from machines import ROOT

pytestmark = pytest.mark.manual

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = sorted(ROOT.glob("*.md")) + MANUAL


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and with hyphens for spaces."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yields the file and the anchor of each link that stays inside the repository."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_readme_links_to_every_page():
    assert MANUAL and not set(MANUAL) - {target for target, _ in links(ROOT / "README.md")}
