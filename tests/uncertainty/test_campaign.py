"""One real campaign on two ranks: it stops on a plateau, calibrates, and is then trained on."""

import numpy as np
import pytest

import ogas_hpc
from ogas_hpc.config import read_campaign
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.domain import CampaignError
from ogas_hpc.store.held_out import HeldOut
from tests.tools.campaign import Campaign
from tests.uncertainty.cases import inside, points_of

pytestmark = pytest.mark.slow

NOISE = """
import numpy as np

def allowed(point):
    return point["a"] < 0.9

def simulate(point):
    rng = np.random.default_rng(int(point["a"] * 2**40))
    for _ in range(3):
        yield {"u": rng.normal(size=8) * (np.nan if point["a"] < 0.15 else 1)}
"""
SETTINGS = {
    "problem.constraint": "solver.py:allowed",
    "space.a": [0, 1],
    "quantities.mass.kind": "total",
    "quantities.mass.field": "u",
    "sampler.method": "uniform",
    "surrogate.width": 4,
    "surrogate.scatter": True,
    "training.learning_rate": 1e-6,
    "budget.simulations": 400,
    "budget.steps": 4000,
    "validation.patience_steps": 8,
    "calibration.simulations": 24,
    "checkpoint.every_steps": 4000,
    "data.archive": True,
    "cluster.solvers.workers": 1,
    "cluster.trainer.ranks_per_node": 2,
}


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    with Campaign(tmp_path_factory.mktemp("plateau"), SETTINGS, solver=NOISE) as campaign:
        campaign.submit()
        yield campaign, campaign.wait(), ogas_hpc.load(campaign.path)


def held_out(campaign, name):
    return list(HeldOut(campaign.directory.held_out(name)).trajectories())


def test_a_plateau_finishes_the_campaign_early_and_names_the_cure(ended):
    campaign, status, surrogate = ended
    assert status["state"] == "finished", campaign.logs()
    assert "more or better data" in status["reason"]
    assert 8 <= status["step"] == surrogate.step < 4000
    assert status["simulations"]["done"] < 400


def test_calibration_runs_are_allowed_points_that_nothing_else_uses(ended):
    campaign, _, surrogate = ended
    own = {run.unit[0] for run in held_out(campaign, "calibration")}
    others = [*held_out(campaign, "validation"), *campaign.directory.simulations()]
    assert not own & {each.unit[0] for each in others}
    assert 0.15 <= min(own) < max(own) < 0.9
    assert surrogate.calibration.simulations == len(own) < 24  # The others diverged.
    checked = campaign.ask("evaluate")["uncertainty"]
    assert checked["simulations"] == len(own)
    assert surrogate.calibration.scale == checked["curve"]["scale"] == pytest.approx(1, abs=0.3)


def test_the_saved_bands_come_from_the_runs_of_both_ranks(ended):
    campaign, _, surrogate = ended
    runs = held_out(campaign, "calibration")
    frames = np.stack([run.frames for run in runs])
    band = surrogate.rollout(points_of(surrogate, runs), frames[:, 0], 2, level=0.5)
    rank = len(runs) // 2 + 1
    assert inside(band, frames[:, 1:]).all((1, 2, 3)).sum() in (rank - 1, rank)


def test_a_quantity_has_a_band_by_name(ended):
    campaign, _, surrogate = ended
    states = np.stack([run.frames[0] for run in held_out(campaign, "calibration")])
    band = surrogate.predict({"a": 0.5}, states, level=0.8, band="mass")
    np.testing.assert_array_equal(
        band.mean, surrogate.predict({"a": 0.5}, states).quantities["mass"]
    )
    # Both frames' totals are noise, so they differ by 0.5 in RMS.
    assert band.upper - band.mean == pytest.approx(np.full(len(states), 1.28 * 0.5), rel=0.5)
    alone = surrogate.predict({"a": 0.5}, states[0], level=0.8, band="mass")
    assert alone.lower == pytest.approx(band.lower[0], abs=1e-5)


def test_a_replay_of_the_archive_calibrates_on_its_calibration_runs(ended, tmp_path):
    campaign, _, surrogate = ended

    def replay(more=""):
        (tmp_path / "replay.toml").write_text(f'data.replay = "{campaign.path}"\n{more}')
        return with_lists(read_campaign(tmp_path / "replay.toml"))

    settings, lists = replay()
    assert settings.calibration_simulations == surrogate.calibration.simulations
    assert lists["calibration"].group == "calibration"
    assert replay("space.a = [0, 2]")[0].calibration_simulations == 0
    with pytest.raises(CampaignError, match="wider than the archive's"):
        replay("space.a = [0, 2]\ncalibration.simulations = 9")


def test_further_training_is_calibrated_again(ended):
    campaign, status, before = ended
    steps, simulations = status["step"] + 3, len(campaign.directory.simulations()) + 1
    changes = {
        "budget.steps": steps,
        "budget.simulations": simulations,
        "calibration.simulations": 40,
    }
    campaign.resume(*(f"--set={key}={value}" for key, value in changes.items()))
    assert campaign.assert_finished(steps, simulations)["reason"] == ""
    after = ogas_hpc.load(campaign.path).calibration
    assert after.step == steps
    assert after.simulations > before.calibration.simulations
