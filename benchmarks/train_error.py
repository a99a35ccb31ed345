"""The error of a default training, against one with Adam that has over twice the CPU time.

Both learn `kdv1d` from the same runs, with the same loss. Adam has the better of two rates.
"""

import time

import numpy as np
import torch

from benchmarks.rows import Row
from ogas_hpc import solvers
from ogas_hpc.config import Campaign
from ogas_hpc.domain import Batch, Trajectory
from ogas_hpc.pdes import make
from ogas_hpc.training.assessment.evaluation import evaluate
from ogas_hpc.training.learner import Learner

LONG = True
MODELS = ("unet", "fno", "scot", "transolver")
OUR_STEPS, ADAM_STEPS, ADAM_RATES = 200, 500, (5e-3, 1e-2)
RUNS, HELD_OUT, FRAMES, BATCH = 200, 20, 77, 16


def run() -> list[Row]:
    torch.set_num_threads(1)
    rows = []
    for model in MODELS:
        error, seconds = trained(model, OUR_STEPS)
        plain = (trained(model, ADAM_STEPS, optimiser="adam", learning_rate=r) for r in ADAM_RATES)
        theirs, longer = min(plain)
        rows += [
            Row(f"train {model}: CPU time", seconds, longer, longer / seconds, 2, "s"),
            Row(f"train {model}: error in that time", error, theirs, theirs / error, 1, "nRMSE"),
        ]
    return rows


def trained(model: str, steps: int, **training: object) -> tuple[float, float]:
    campaign = Campaign.model_validate(
        {
            "problem": {"solver": "kdv1d"},
            "budget": {"steps": steps},
            "surrogate": {"model": model},
            "training": {"batch": BATCH, **training},
        }
    )
    problem, rng = solvers.describe(campaign), np.random.default_rng(0)
    units = rng.random((RUNS + HELD_OUT, problem.space.dimensions))
    points = [problem.space.point(unit) for unit in units]
    frames = np.stack(list(make("kdv1d").simulate(points, FRAMES)), axis=1)

    def draw(size: int) -> Batch:
        runs, first = rng.integers(RUNS, size=size), rng.integers(FRAMES - 2, size=(size, 1))
        return Batch(
            frames[runs[:, None], first + np.arange(3)], np.full(size, 3), runs, units[runs]
        )

    learner = Learner(campaign, problem, torch.device("cpu"))
    learner.normalise([draw(256)])
    began = time.process_time()
    for _ in range(steps):
        learner.train(draw(BATCH))
    seconds = time.process_time() - began
    held_out = (Trajectory(run, units[run], frames[run]) for run in range(RUNS, len(units)))
    return evaluate(learner.surrogate, held_out).mean, seconds
