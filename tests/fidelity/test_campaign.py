from collections import Counter

import pytest

from ogas_hpc.store.directory import VALIDATION
from ogas_hpc.store.held_out import HeldOut

SOLVER = """
import os, time
import numpy as np

def simulate(point):
    assert os.environ.get("OGAS_POOL") == ("fine" if point["cells"] == 16 else None)
    time.sleep(point["cells"] ** 2 / 1000)
    x = np.linspace(0, 1, point["cells"])
    for t in range(4):
        yield (np.sin(x + t * point["speed"]) + point["cells"])[None]
"""
SETTINGS = {
    "space.speed": [0, 1],
    "fidelity.method": "delta",
    "fidelity.mix": "auto",
    "fidelity.levels.coarse.point.cells": 6,
    "fidelity.levels.fine.point.cells": 16,
    "fidelity.levels.fine.resources.workers": 1,
    "cluster.solvers.workers": 1,
    "budget.solver_time": 4,
    "budget.steps": 30,
    "surrogate.width": 4,
    "training.batch": 4,
    "validation.simulations": 3,
    "data.archive": True,
}
REPLAY = """
data.replay = "{}"
fidelity.method = "pretrain"
budget.steps = 8
training.batch = 4
surrogate.width = 4
calibration.simulations = 0
cluster = {{ scheduler = "local", transport = "socket", solvers.workers = 1 }}
"""


@pytest.mark.slow
def test_levels_run_on_their_own_workers_within_a_budget_and_resume_and_replay(campaign):
    case = campaign(SETTINGS, solver=SOLVER)
    case.submit()
    first = case.wait()
    assert first["state"] == "finished", case.logs()
    case.resume("--set", "budget.steps=40", "--set", "budget.solver_time=16")
    status, listed = case.wait(), case.ask("simulations")
    assert (status["state"], status["step"]) == ("finished", 40), case.logs()
    assert {each["state"] for each in listed} == {"done"}
    counts = Counter(each["point"]["fidelity"] for each in listed)
    assert counts == {name: level["done"] for name, level in status["levels"].items()}
    spent = sum(level["seconds"] for level in status["levels"].values())
    assert spent == pytest.approx(sum(each["seconds"] for each in listed))
    assert len(listed) > first["simulations"]["done"]
    for each in HeldOut(case.directory.held_out(VALIDATION)).trajectories(3):
        assert each.frames.min() >= 15

    again = campaign()
    again.file.write_text(REPLAY.format(case.path))
    again.submit()
    status = again.wait()
    assert (status["state"], status["evaluation"]["simulations"]) == ("finished", 3), again.logs()
    assert Counter(each["point"]["fidelity"] for each in again.ask("simulations")) == counts
