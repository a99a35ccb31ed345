"""Small problems with known answers, and learners for them."""

import numpy as np
import torch

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Batch, Problem, Real, Space, Trajectory
from ogas_hpc.store.checkpoints import Checkpoints, write_part
from ogas_hpc.training.learner import Learner

SPACE = Space({"rate": Real(0.1, 0.5), "phase": Real(0, 1)})


def problem_of(shape=(1, 16), **changes):
    usual = {"name": "test", "space": SPACE, "conditioning": ("rate",), "periodic": True}
    return Problem(**usual | changes, shape=shape)


def learner_of(problem=None, *, device="cpu", steps=20, surrogate=(), sampler=(), **training):
    problem = problem or problem_of()
    campaign = Campaign.model_validate(
        {
            "problem": {"solver": "solver.py:simulate", "kind": problem.kind},
            "space": {"rate": [0.1, 0.5]},
            "budget": {"steps": steps},
            "sampler": dict(sampler),
            "surrogate": {"width": 8} | dict(surrogate),
            "training": {"batch": 4} | training,
        }
    )
    return Learner(campaign, problem, torch.device(device))


def waves(seed=0, size=4, shape=(1, 16), frames=3):
    """Waves that travel along the last axis at the point's rate."""
    rng = np.random.default_rng(seed)
    units = rng.random((size, 2))
    rate, phase = 0.1 + 0.4 * units[:, :1], 2 * np.pi * units[:, 1:]
    shifts = (phase + rate * np.arange(frames)).reshape(size, frames, *[1] * len(shape))
    windows = np.sin(2 * np.pi * np.arange(shape[-1]) / shape[-1] + shifts) * np.ones(shape)
    return Batch(windows.astype(np.float32), np.full(size, frames), np.arange(size), units)


def changed(batch, **fields):
    names = Batch.__struct_fields__
    return Batch(**{name: getattr(batch, name) for name in names} | fields)


def rows(batch, which):
    return Batch(*(getattr(batch, name)[which] for name in Batch.__struct_fields__[:4]))


def trajectories(batch):
    return list(map(Trajectory, batch.simulations, batch.units, batch.windows))


def trained(learner, steps, draw=waves):
    if not learner.normalised:
        learner.normalise([draw(seed) for seed in range(4)])
    for _ in range(steps):
        learner.train(draw(learner.step))
    return learner


def weights(learner):
    parameters = learner.surrogate.ensemble.parameters()
    return np.concatenate([weight.detach().cpu().numpy().ravel() for weight in parameters])


def saved(learner, directory):
    checkpoints = Checkpoints(directory)
    staging, parts = checkpoints.begin(learner.step), learner.state()
    for name, state in parts.items():
        write_part(staging, name, state)
    return checkpoints.commit(staging, list(parts))
