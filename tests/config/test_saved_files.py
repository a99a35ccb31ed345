"""Campaign files and site profiles as people save and type them."""

import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.domain import CampaignError

TEXT = """[problem]
solver = "kdv1d"
[sampler]
method = "sobol"
[cluster]
site = "generic"
scheduler = "slurm"
"""


@pytest.mark.parametrize("old", ["\n", "kdv1d", "sobol", "slurm"])
def test_line_ends_and_the_letter_case_of_keywords_do_not_matter(tmp_path, old):
    (file := tmp_path / "c.toml").write_text(TEXT)
    clean = read_campaign(file)
    file.write_text(TEXT.replace(old, old.upper().replace("\n", "\r")))
    assert read_campaign(file) == clean


def test_a_space_pasted_from_a_web_page_is_named(read):
    with pytest.raises(CampaignError, match=r"unseen character U\+00A0"):
        read(top="\xa0seed = 1")


def test_an_empty_site_profile_is_refused(read, tmp_path):
    (tmp_path / "mine.toml").touch()
    with pytest.raises(CampaignError, match="sets nothing"):
        read('[cluster]\nsite = "mine.toml"')
