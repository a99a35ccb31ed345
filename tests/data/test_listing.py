"""What a submission makes of `[data]`, and what workers then replay."""

import shutil

import numpy as np
import pytest
from msgspec import structs

from ogas_hpc.config import read_campaign, revise
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.domain import TRAINING, Assignment, Attempt, CampaignError
from ogas_hpc.solvers import SimulationError, describe
from ogas_hpc.solvers.replay import Replay
from ogas_hpc.store.directory import VALIDATION, CampaignDirectory
from ogas_hpc.store.lists import write_lists
from tests.data import samples

REPLAY = 'data.replay = "old.zarr"\n'
SOLVER = """
problem.solver = "solver.py:simulate"
[space]
scheme = { choices = ["central", "upwind", "weno"] }
length = { range = [1, 9], integer = true }
modes = { range = [-1, 1], size = 2 }
viscosity = [0.01, 2]
"""
DESIGN = 'data.design = "points.csv"\n'


@pytest.fixture
def listed(tmp_path):
    samples.write(tmp_path / "old.zarr", [3] * 30)
    (tmp_path / "solver.py").write_text(
        "def simulate(p): ...\ndef thick(p): return p['length'] > 1"
    )
    header = "viscosity,length,scheme,modes[0],modes[1]\n"
    (tmp_path / "points.csv").write_text(f"{header}1.5,2,upwind,0,1\n2,1,weno,0,0\n")

    def listed(text, *overrides):
        (tmp_path / "campaign.toml").write_text(text)
        return with_lists(read_campaign(tmp_path / "campaign.toml", overrides))

    return listed


def test_an_archive_is_all_that_a_file_needs(listed):
    campaign, lists = listed(REPLAY)
    problem = describe(campaign)
    assert (problem.space, problem.conditioning) == (samples.SPACE, ("viscosity",))
    assert (campaign.budget.simulations, campaign.validation.simulations) == (27, 3)
    assert not campaign.sampler.adaptive
    assert sorted([*lists[TRAINING].rows, *lists[VALIDATION].rows]) == list(range(30))
    assert revise(campaign, ["budget.steps=9000", "data.replay=moved.zarr"]).replay_only


def test_held_out_rows_are_never_trained_on_whatever_the_seed_or_passes(listed):
    held = set(listed(REPLAY)[1][VALIDATION].rows)
    lists = listed(REPLAY, "seed=5", "budget.simulations=100")[1]
    trained = [lists[TRAINING].row(simulation) for simulation in range(100)]
    assert set(lists[VALIDATION].rows) == held == set(range(30)) - set(trained)
    assert set(listed(REPLAY, "validation.seed=1")[1][VALIDATION].rows) != held


def test_workers_replay_the_archives_own_held_out_set_and_notice_another_archive(listed, tmp_path):
    samples.write(tmp_path / "old.zarr" / VALIDATION, [5, 6], first=40)
    campaign, lists = listed(REPLAY)
    assert (campaign.budget.simulations, campaign.validation.simulations) == (30, 2)
    directory = CampaignDirectory.create(tmp_path / "run", campaign, tmp_path / "campaign.toml")
    write_lists(directory.path, lists)
    assignment = Assignment(Attempt(VALIDATION, 1, 1), lists[VALIDATION].units[1])
    frames = [frame for (frame,) in Replay(directory, samples.SPACE).steps(assignment)]
    np.testing.assert_array_equal([frame.values for frame in frames], samples.frames(41, 6))
    assert (frames[2].time, frames[2].fields) == (2, ("u", "v"))

    shutil.rmtree(tmp_path / "old.zarr" / VALIDATION)
    samples.write(tmp_path / "old.zarr" / VALIDATION, [5, 6], first=50)
    with pytest.raises(SimulationError, match="is not what it was"):
        list(Replay(directory, samples.SPACE).steps(assignment))


def test_an_online_campaign_takes_the_archive_then_the_design_then_the_sampler(listed):
    campaign, lists = listed(REPLAY + DESIGN + SOLVER)
    problem, points = describe(campaign), [samples.SPACE.point(samples.unit(n)) for n in range(30)]
    inside = [row for row, point in enumerate(points) if point["viscosity"] >= 0.01]
    assert 10 < len(inside) < 30
    assert (sorted(lists[TRAINING].rows), campaign.budget.simulations) == (
        inside,
        len(inside) + 400,
    )
    steering = Steering(campaign, problem, None)
    steering.start_with(lists[TRAINING])
    proposals = [steering.proposal(n) for n in range(len(inside) + 3)]
    assert [p.source for p in proposals] == ["archive"] * len(inside) + ["design"] * 2 + ["uniform"]
    for proposal, row in zip(proposals, lists[TRAINING].rows, strict=False):
        replayed = problem.space.point(proposal.unit)
        assert replayed["scheme"] == points[row]["scheme"]
        assert replayed["viscosity"] == pytest.approx(points[row]["viscosity"])
    assert problem.space.point(proposals[-3].unit)["viscosity"] == 1.5


def test_a_design_must_meet_the_constraint(listed):
    campaign, lists = listed('problem.constraint = "solver.py:thick"\n' + DESIGN + SOLVER)
    with pytest.raises(CampaignError, match="does not allow point 2"):
        Steering(campaign, describe(campaign), None).start_with(lists[TRAINING])


@pytest.mark.parametrize(
    ("text", "override", "words"),
    [
        ('data.replay = "none.zarr"', "seed=0", "no such archive"),
        ('data.replay = "points.csv"', "seed=0", "ogas import"),
        (REPLAY, "sampler.method=ogas", "only replays an archive"),
        (REPLAY, "validation.simulations=30", "at most 29"),
        (REPLAY, "problem.kind=steady", "of a transient problem"),
        (REPLAY, "space.viscosity=[5,6]", "none of the 30"),
        (REPLAY, "space.speed=[5,6]", "differ in the parameters speed"),
        (REPLAY, "problem.solver=kdv1d", "differ in the parameters"),
        (REPLAY + SOLVER, "budget.simulations=10", "counts the 20 simulations"),
        (DESIGN + SOLVER, "budget.simulations=1", "counts the 2 points"),
        (DESIGN + SOLVER, "space.viscosity=[0,1]", "line 2, viscosity"),
    ],
)
def test_what_cannot_work_is_refused_at_submission(listed, text, override, words):
    with pytest.raises(CampaignError, match=words):
        listed(text, override)


def test_a_replay_knows_that_the_archives_values_lie_at_cell_centres(listed, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "PROBLEM", structs.replace(samples.PROBLEM, centred=True))
    samples.write(tmp_path / "cells.zarr", [3] * 4)
    campaign, _ = listed('data.replay = "cells.zarr"')
    assert describe(campaign).centred
