"""Links lead somewhere, and no kind of sample goes unread."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest

from .pages import PAGES, ROOT, SAMPLES, tokens

RUN = {
    "python",
    "cpp",
    "sh",
    "console",
    "matlab",
    "gbnf",
    "js",
}  # The last by test_web.py, which has a browser.
NOT_RUN = {"": "it shows output or a diagram"}


def links(page):
    for token in tokens(page):
        for child in token.children or ():
            if child.type in ("link_open", "image"):
                yield urlsplit(child.attrs.get("href") or child.attrs["src"])


@cache
def anchors(page):
    """As GitHub makes them from headings."""
    found, seen = set(), Counter()
    for opening, inline in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            title = "".join(child.content for child in inline.children)
            name = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            found.add(f"{name}-{seen[name]}" if seen[name] else name)
            seen[name] += 1
    return found


def target(page, link):
    return ((ROOT / page).parent / unquote(link.path)).resolve() if link.path else ROOT / page


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    def resolves(link):
        path = target(page, link)
        return path.exists() and (not link.fragment or unquote(link.fragment) in anchors(path))

    assert [link.geturl() for link in links(page) if not link.scheme and not resolves(link)] == []


def test_another_page_leads_to_each():
    reached = {target(page, link) for page in PAGES for link in links(page) if link.path}
    assert [page for page in PAGES[1:] if ROOT / page not in reached] == []


def test_the_architecture_lists_the_layers_in_their_order():
    layers = re.search(r"set\(RONDO_LAYERS (.*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
    table = re.search(r"\| Folder in `src/`.*?\n\n", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[
        0
    ]
    assert re.findall(r"`(\w+)`", "".join(row.split("|")[1] for row in table.strip().splitlines())) == layers


@pytest.mark.parametrize("language", sorted({sample.language for sample in SAMPLES} - RUN))
def test_other_samples_have_a_reason(language):
    places = ", ".join(str(sample) for sample in SAMPLES if sample.language == language)
    assert language in NOT_RUN, f"nothing runs the {language} at {places}: add a test, or a reason to NOT_RUN"
    pytest.skip(f"{places}: {NOT_RUN[language]}")
