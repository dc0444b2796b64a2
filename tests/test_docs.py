"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import idledger.api
from idledger.api import Ledger

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/identity.md"])
def test_the_python_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert any("assert" in block for block in blocks)
    exec(compile("\n".join(blocks), page, "exec"), {"__name__": "example"})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_public_name_loads_and_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    for name in idledger.api.__all__:
        assert getattr(idledger.api, name).__name__ == name
        assert name in manual


def test_the_ledger_offers_the_verbs_that_the_manual_lists():
    page = (ROOT / "docs/python.md").read_text()
    verbs = set(re.findall(r"^\| `(?:await )?(\w+)\(", page, re.MULTILINE))
    assert {"create", "acheck", "mint"} <= verbs <= set(dir(Ledger))
