"""The manual's code blocks. A test names one by a few of its words, and gets it from the page."""

import re
import tomllib
from pathlib import Path

from ogas_hpc.config.layers import flatten

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
CLAIMED = []
"""The blocks that tests have named."""


def blocks(page):
    """All but diagrams and listings, which are marked `text`."""
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", PAGES[page].read_text(), re.M | re.S)
    return [text for language, text in found if language != "text"]


class Example:
    """Make it as its test's module is imported, so that it counts even if the test is left out."""

    def __init__(self, page, words):
        self.page, self.words = page, words
        CLAIMED.append(self)

    def __repr__(self):
        return f"{self.page}: {self.words}"

    @property
    def text(self):
        found = [text for text in blocks(self.page) if self.words in text]
        assert len(found) == 1, f"{len(found)} blocks of {self.page}.md have {self.words!r}"
        return found[0]

    @property
    def settings(self):
        """A TOML block, by dotted key."""
        return dict(flatten(tomllib.loads(self.text)))
