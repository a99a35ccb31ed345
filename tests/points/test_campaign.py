import re

import numpy as np
import pytest

import ogas_hpc
from tests.points.test_cylinder import JOB, simulate
from tests.tools.campaign import Campaign

SETTINGS = {
    "budget.simulations": 12,
    "budget.steps": 80,
    "validation.simulations": 3,
    "calibration.simulations": 0,
    "sampler.method": "uniform",
    "mesh.points": 128,
    "surrogate.reads_mesh": "true",
    "cluster.scheduler": "local",
    "cluster.transport": "socket",
    "cluster.solvers.workers": 1,
    "cluster.trainer.ranks_per_node": 2,
    "cluster.trainer.ranks_per_mesh": 2,
}


@pytest.mark.slow
def test_two_ranks_that_split_the_cylinders_meshes_learn_its_flow(tmp_path):
    with Campaign(tmp_path) as campaign:
        campaign.file = JOB / "campaign.toml"
        campaign.submit(*(f"--set={key}={value}" for key, value in SETTINGS.items()))
        campaign.assert_finished(steps=80, simulations=12)
        weights = re.findall(r"ends with weights (\w+)", campaign.logs(lines=200))
    assert len(weights) == 2
    assert weights[0] == weights[1]

    point = {"x": 0.33, "y": 0.2, "radius": 0.05}
    (frame,) = simulate(point)
    predicted = ogas_hpc.load(campaign.path).predict(point, positions=frame.positions).mean
    u = frame.values[0]
    assert np.std(predicted[0] - u) < 0.5 * np.std(u)
