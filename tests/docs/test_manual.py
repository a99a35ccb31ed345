"""Every block of the manual has a test, and every link leads somewhere."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from tests.docs.pages import CLAIMED, PAGES, blocks

every_page = pytest.mark.parametrize("page", PAGES)


@every_page
def test_each_block_is_run_or_checked_by_a_test(page):
    for file in Path(__file__).parent.glob("test_*.py"):
        import_module(f"tests.docs.{file.stem}")
    claimed = {example.text for example in CLAIMED if example.page == page}
    for block in blocks(page):
        assert block in claimed, f"name this in an Example in tests/docs, and run it:\n{block}"


@every_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+)\.md\)", PAGES["README"].read_text())
    assert {"README", *listed} == PAGES.keys()
