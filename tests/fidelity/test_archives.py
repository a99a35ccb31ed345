import numpy as np
import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.domain import TRAINING, CampaignError
from ogas_hpc.domain.levels import with_level
from ogas_hpc.store.archive_writer import ArchiveWriter, Row
from ogas_hpc.store.directory import VALIDATION
from tests.fidelity.levels import campaign_of


@pytest.fixture
def listed(tmp_path):
    """From a steady archive with 30 cheap runs, and accurate ones at 10 of their points."""
    writer = ArchiveWriter(tmp_path / "old.zarr", with_level(campaign_of()[1]))
    for number in range(40):
        point = {"a": number % 30 / 30, "b": 0.5, "fidelity": "cheap" if number < 30 else "fine"}
        writer.add(Row(number, "uniform", point), (1, 1, 2), [np.ones((1, 1, 2), np.float32)])
    writer.commit()
    (file := tmp_path / "again.toml").write_text('data.replay = "old.zarr"')
    return lambda *overrides: with_lists(read_campaign(file, overrides))


def test_only_accurate_runs_are_held_out_and_their_cheap_twins_are_not_trained_on(listed):
    campaign, lists = listed("validation.simulations=3", "calibration.simulations=0")
    assert list(campaign.fidelity.levels) == ["cheap", "fine"] and list(campaign.space) == [
        "a",
        "b",
    ]
    held = set(lists[VALIDATION].rows.tolist())
    assert len(held) == 3 and min(held) >= 30
    assert set(lists[TRAINING].rows) == set(range(40)) - held - {row - 30 for row in held}


def test_a_method_is_checked_against_the_archives_levels_and_kind(listed):
    assert listed("fidelity.method=cokriging")[0].problem.kind == "steady"
    with pytest.raises(CampaignError, match="one rank and no GPU"):
        listed("fidelity.method=cokriging", "cluster.trainer.gpus=2")
