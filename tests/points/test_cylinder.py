import runpy
from pathlib import Path

import numpy as np
import pytest

JOB = Path(__file__).parents[2] / "jobs" / "cylinder"
simulate = runpy.run_path(str(JOB / "solver.py"))["simulate"]
per_force = runpy.run_path(str(JOB / "coefficients.py"))["per_force"]


def test_the_solver_reproduces_the_dfg_benchmark():
    point = {"x": 0.2, "y": 0.2, "radius": 0.05}
    (frame,) = simulate(point)
    _, _, p, *shear = frame.values
    traction = shear - p * frame.features["normal"].T
    drag, lift = per_force(point) * traction @ frame.features["length"]
    assert drag == pytest.approx(5.5795, rel=0.001)
    assert lift == pytest.approx(0.010619, rel=0.05)


@pytest.mark.parametrize(("x", "y", "radius"), [(0.2, 0.15, 0.07), (0.5, 0.26, 0.03)])
def test_weights_and_lengths_measure_the_channel_and_the_cylinder(x, y, radius):
    (frame,) = simulate({"x": x, "y": y, "radius": radius}, resolution=12)
    assert frame.weights.sum() == pytest.approx(2.2 * 0.41 - np.pi * radius**2, rel=1e-4)
    wall = frame.features["length"][frame.regions["cylinder"]]
    assert wall.sum() == pytest.approx(2 * np.pi * radius)
