"""The documents' generated page, and their links."""

import re

import pytest

import list_operators
from workloads.environment import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def no_longer_true(page):
    return list_operators.entries(page) - list_operators.entries(list_operators.page())


def test_all_that_the_operator_table_lists_is_true():
    """It may lack what is new until a release, where tools/wheel holds it to the whole."""
    written = (ROOT / "docs/operators.md").read_text()
    assert len(list_operators.entries(written)) > 500
    assert not no_longer_true(written), "run tools/list_operators.py > docs/operators.md"


def test_the_operator_table_may_lack_an_entry_but_not_have_a_wrong_one():
    page = list_operators.page()
    row = re.search(r"(?m)^\| `tanhshrink` .*", page)[0]
    older = page.replace(f"{row}\n", "").replace(" acosh,", "")
    assert len(list_operators.entries(page) - list_operators.entries(older)) == 2
    assert not no_longer_true(older)
    assert no_longer_true(page.replace(" acosh,", " acosh, gone,")) == {"oarlock.gone"}
    assert no_longer_true(page.replace(row, f"{row} more |")) == {f"{row} more |"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [title.lower().replace(" ", "-") for title in titles]
