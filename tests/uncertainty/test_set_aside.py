import pytest

from ogas_hpc.config import read_campaign, revise
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.domain import CampaignError
from ogas_hpc.store.archive_writer import ArchiveWriter, Row
from tests.data import samples


def replayed(folder, source, *overrides):
    writer = ArchiveWriter(folder / "old.zarr", samples.PROBLEM)
    for number in range(30):
        frames, point = samples.frames(number, 3), samples.SPACE.point(samples.unit(number))
        writer.add(Row(number, source if number else "uniform", point), frames.shape, [frames])
    writer.commit()
    (folder / "campaign.toml").write_text('data.replay = "old.zarr"')
    return with_lists(read_campaign(folder / "campaign.toml", overrides))


def test_no_rows_are_set_aside_unasked(tmp_path):
    assert replayed(tmp_path, "import")[0].calibration_simulations == 0


@pytest.mark.parametrize("source", ["uniform", "import"])
def test_rows_that_are_set_aside_serve_nothing_else(tmp_path, source):
    campaign, lists = replayed(tmp_path, source, "calibration.simulations=9")
    assert (len(lists["calibration"].rows), campaign.budget.simulations) == (9, 18)
    assert sorted(row for listed in lists.values() for row in listed.rows) == list(range(30))
    with pytest.raises(CampaignError, match="depends on that"):
        revise(campaign, ["calibration.simulations=12"])


@pytest.mark.parametrize(
    ("source", "count", "cause"),
    [("generated", 9, "some are generated"), ("sobol", 9, "sobol"), ("uniform", 27, "at most 26")],
)
def test_rows_that_give_no_guarantee_are_refused(tmp_path, source, count, cause):
    with pytest.raises(CampaignError, match=cause):
        replayed(tmp_path, source, f"calibration.simulations={count}")
