import contextlib
import itertools

import pytest

from tests.tools.campaign import Campaign
from tests.tools.sandbox import sandbox


@pytest.fixture
def campaign(tmp_path):
    """Makes a campaign, and ends whatever is left of it afterwards."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def make(*arguments, name="case", **options):
            folder = tmp_path / f"{name}{next(numbers)}"
            folder.mkdir()
            return stack.enter_context(Campaign(folder, *arguments, **options))

        yield make


@pytest.fixture(scope="module")
def login():
    with sandbox("--nodes", "4") as words:
        yield words
