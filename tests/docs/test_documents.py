"""The manual's generated files, its links and the paths that it names."""

import re

import pytest

import list_operators
from docs.samples import FENCED, PAGES
from measuring.common.environment import ROOT


def no_longer_true(page):
    return list_operators.entries(page) - list_operators.entries(list_operators.page())


def test_all_that_the_operator_table_lists_is_true():
    """It may lack what is new until a release, where tools/wheel holds it to the whole."""
    written = (ROOT / "docs/operators.md").read_text()
    assert len(list_operators.entries(written)) > 500
    assert not no_longer_true(written), "run tools/release/list_operators.py > docs/operators.md"


def test_the_operator_table_may_lack_an_entry_but_not_have_a_wrong_one():
    page = list_operators.page()
    row = re.search(r"(?m)^\| `tanhshrink` .*", page)[0]
    older = page.replace(f"{row}\n", "").replace(" acosh,", "")
    assert len(list_operators.entries(page) - list_operators.entries(older)) == 2
    assert not no_longer_true(older)
    assert no_longer_true(page.replace(" acosh,", " acosh, gone,")) == {"oarlock.gone"}
    assert no_longer_true(page.replace(row, f"{row} more |")) == {f"{row} more |"}


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_from_the_root_exist(page):
    folders = "framework|operators|executor|python|tests|tools"
    for path in re.findall(rf"`((?:{folders})/[\w./*]*)[` ]", prose(page)):
        assert any(ROOT.glob(path.rstrip("/"))), path


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"(?m)^\|.*\]\((.*?)\)", (ROOT / "README.md").read_text()))
    assert {str(page.relative_to(ROOT)) for page in PAGES} - linked == {"README.md"}
