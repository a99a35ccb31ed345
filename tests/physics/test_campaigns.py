"""Real campaigns that declare their physics in the campaign file."""

import numpy as np
import pytest

import ogas_hpc
from tests.physics.cases import FUNCTIONS, POINT
from tests.physics.functions import simulate
from tests.tools.campaign import Campaign

pytestmark = pytest.mark.slow

HEAT = {
    "space.rate": [0.5, 2],
    "problem.periodic": True,
    "budget.simulations": 12,
    "budget.steps": 60,
    "training.batch": 8,
    "surrogate.width": 8,
    "sampler.method": "uniform",
    "sampler.signal": "energy",
    "cluster.trainer.ranks_per_node": 2,
    "physics.conserved": ["u"],
    "physics.equation": "solver.py:heat",
    "physics.interval": 0.5,
    "quantities.energy.function": "solver.py:energy",
    "quantities.mass.field": "u",
}


def test_two_ranks_train_with_an_equation_a_constraint_and_quantities(tmp_path):
    with Campaign(tmp_path, HEAT, solver=FUNCTIONS.read_text()) as campaign:
        campaign.submit()
        campaign.assert_finished()
        evaluation = campaign.ask("evaluate")
        assert "energy" in campaign.command("ogas", "evaluate", campaign.path).stdout
    assert evaluation["mean"] < evaluation["persistence"] / 3
    errors = evaluation["quantities"]
    assert errors["mass"]["max"] < 1e-6 < errors["energy"]["max"] < 0.01
    rollout = ogas_hpc.load(campaign.path).rollout(POINT, next(simulate(POINT)), 10)
    assert rollout.quantities["mass"] == pytest.approx(np.full(10, 3), rel=2e-6)
