from pathlib import Path

import numpy as np
import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.coordinator.admission import admit
from ogas_hpc.coordinator.fleet import Fleet
from ogas_hpc.domain import TRAINING, Assignment, Attempt, CampaignError
from ogas_hpc.domain.frame import Frame
from ogas_hpc.domain.levels import placed
from ogas_hpc.schedulers import Job, plan
from ogas_hpc.solvers import SimulationError, describe
from ogas_hpc.solvers.levels import Levels, refined

OWN = """
problem = { solver = "solver.py:simulate", kind = "steady" }
space = { a = [0, 1] }
sampler.method = "uniform"
cluster = { scheduler = "slurm", account = "ours", solvers = { partition = "small" } }
[fidelity.levels]
rough = { solver = "solver.py:estimate" }
coarse = { point = { cells = 5 } }
fine = { point = { cells = 9 }, resources = { workers = 3, cpus = 16, time = "9h" } }
"""
BUILT_IN = """
problem = { solver = "kdv1d", grid = 64, frames = 3 }
cluster.scheduler = "local"
fidelity.levels = { coarse = { grid = 32 }, fine = {} }
"""
SOLVER = """
import numpy as np
def simulate(point): yield np.linspace(0, point["a"], point["cells"])[None] ** 2
def estimate(point): yield np.full((1, 2), point["a"])
"""


@pytest.fixture
def read(tmp_path):
    def read(*overrides, text=OWN):
        (tmp_path / "solver.py").write_text(SOLVER)
        (file := tmp_path / "levels.toml").write_text(text)
        return admit(read_campaign(file, overrides), file)

    return read


def solved(campaign, level, shape):
    problem = describe(campaign)
    unit = np.full(problem.space.dimensions, 0.75)
    assignment = Assignment(Attempt(TRAINING, 0, 1), placed(problem, unit, level))
    solve = Levels(campaign, problem, None, "").solver(assignment, shape)
    return np.array([frames[0].values for frames in solve([problem.space.point(unit)])])


def test_each_level_runs_its_own_solver_and_ends_on_the_finest_grid(read):
    rough, coarse, fine = (solved(read(), level, (1, 9))[0, 0] for level in range(3))
    assert rough == pytest.approx([0.75] * 9)
    assert coarse == pytest.approx(fine, abs=1e-6) and fine[-1] == 0.75**2


def test_a_built_in_solver_runs_on_each_levels_grid(read):
    coarse, fine = (solved(read(text=BUILT_IN), level, (1, 64)) for level in range(2))
    assert coarse.shape == fine.shape and 0 < np.abs(coarse - fine).max() < 0.01


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("centred", [False, True])
def test_interpolation_puts_values_where_the_grid_has_them(periodic, centred):
    def field(*grid):
        ends = not (periodic or centred)
        x, y = (np.linspace(0, 1, n, endpoint=ends) + centred / n / 2 for n in grid)
        return np.sin(2 * np.pi * x)[None, :, None] * np.cos(2 * np.pi * y)

    found = refined(Frame(field(20, 24)), (1, 50, 31), periodic, centred).values
    assert np.abs(found - field(50, 31)).max() < 3e-3


def test_levels_listed_finest_first_are_refused():
    with pytest.raises(SimulationError, match="from the cheapest"):
        refined(Frame(np.zeros((1, 9))), (1, 5), False, False)


def test_a_level_with_resources_gets_a_job_array_of_its_own(read, tmp_path):
    campaign = read()
    _, fine, shared = plan(tmp_path / "run", campaign)
    assert (fine.pool, fine.count, fine.cpu_hours, shared.count) == ("fine", 3, 3 * 16 * 9, 2)
    for words in ("--cpus-per-task=16", "--partition=small", "--account=ours", "OGAS_POOL=fine"):
        assert words in fine.script
    assert "OGAS_POOL" not in shared.script and campaign.in_flight == 5

    fleet = Fleet(campaign)
    fleet.size_for(1, "fine")
    jobs = [Job("solvers", id, "pending", Path(), 1, 0, None, 0.0) for id in "ab"]
    assert fleet.review(jobs, 0).submit == {("solvers", "fine"): 1}


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("fidelity.mix=[1, 2]", "a share to each of rough, coarse, fine"),
        ("fidelity.mix=[1, -2, 1]", "not a mix"),
        ("fidelity.mix=Auto", "not a mix"),
        ("fidelity.mix=auto", "set budget.solver_time"),
        ("fidelity.levels.coarse.point.cells=9", "just what fine does"),
        ("fidelity.levels.coarse.point.a=1", r"also in \[space\]"),
        ("fidelity.levels.coarse.grid=8", "for built-in solvers"),
        ("fidelity.levels.coarse.pont.cells=8", "did you mean point"),
        ("fidelity.levels.rough.solver=solver.py:estimat", "(?s)levels.rough.*defines no"),
        ("fidelity.levels.fine.solver=solver.py:estimate", "the last level is the finest"),
        ("buffer.policy=fifo", "must be replayed"),
    ],
)
def test_levels_that_cannot_work_are_refused_before_any_job(read, override, cause):
    with pytest.raises(CampaignError, match=cause):
        read(override)
