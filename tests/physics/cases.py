"""Small problems whose physics is known, and learners for them."""

from pathlib import Path

import numpy as np
import torch

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Batch, Drawn, Geometry, MeshKind, Problem, Real, Space
from ogas_hpc.training.learner import Learner

FUNCTIONS = Path(__file__).with_name("functions.py")
SPACE = Space({"rate": Real(0.5, 2.0)})
POINT = {"rate": 1.25}


def problem_of(fields, grid=(), dimensions=2, **changes):
    mesh = None if grid else MeshKind(dimensions, (*normals(dimensions), "area"), ("wall",))
    shape, fields = (len(fields), *grid), tuple(fields)
    usual = {"name": "test", "space": SPACE, "conditioning": ("rate",), "mesh": mesh}
    usual["centred"] = not (mesh or changes.get("periodic"))
    return Problem(**usual | changes, shape=shape, fields=fields)


def normals(dimensions):
    return [f"normal_{axis}" for axis in range(dimensions)]


def campaign_of(problem, /, **tables):
    usual = {
        "problem": {"solver": "solver.py:simulate", "kind": problem.kind},
        "budget": {"steps": 20},
        "mesh": {"points": 64},
        "surrogate": {"width": 8},
        "training": {"batch": 4, "unroll": 1},
    }
    merged = {name: usual.get(name, {}) | tables.get(name, {}) for name in usual | tables}
    return Campaign.model_validate(merged)


def learner_of(problem, batch=None, device="cpu", **tables):
    learner = Learner(campaign_of(problem, **tables), problem, torch.device(device))
    if batch is not None:
        learner.normalise([batch])
    return learner


def scrambled(learner):
    """Its surrogate, with random weights."""
    torch.manual_seed(1)
    with torch.no_grad():
        for weight in learner.surrogate.ensemble.parameters():
            weight.add_(0.2 * torch.randn_like(weight))
    return learner.surrogate


def batch_of(windows, units=None, geometry=None):
    windows, count = np.asarray(windows, np.float32), len(windows)
    units = np.linspace(0, 1, count)[:, None] if units is None else units
    drawn = None
    if geometry:
        parts = (getattr(geometry, name) for name in Geometry.__struct_fields__)
        meshes = Geometry(*(np.stack([part] * count) for part in parts))
        drawn = Drawn(meshes, np.ones_like(meshes.weights), meshes.positions.mean(2))
    return Batch(windows, np.full(count, windows.shape[1]), np.arange(count), units, drawn)


def scatter(dimensions=2, points=64):
    """A mesh of no particular shape, away from the origin."""
    rng = np.random.default_rng(0)
    positions = 3 + rng.random((dimensions, points)) * np.arange(1, dimensions + 1)[:, None]
    features = rng.random((dimensions + 1, points)) * np.arange(1, dimensions + 2)[:, None]
    features[:-1] /= np.linalg.norm(features[:-1], axis=0)
    weights = (0.1 + rng.random(points)).astype(np.float32)
    wall = np.arange(points)[None] % 3 == 0
    return Geometry(positions.astype(np.float32), features.astype(np.float32), wall, weights)


def uneven(channels, frames=1, points=64):
    """Windows on that mesh, whose channels differ in offset and scale."""
    sizes = 3.0 ** np.arange(channels)[:, None]
    return (np.random.default_rng(1).normal(size=(4, frames, channels, points)) + 2) * sizes


def arguments(mesh):
    return {
        "positions": mesh.positions.T,
        "weights": mesh.weights,
        "features": {"normal": mesh.features[:-1].T, "area": mesh.features[-1]},
        "regions": {"wall": mesh.regions[0]},
    }


def heat(frames=2, cells=16, periodic=True, seed=0):
    """Exact solutions of u_t = 0.01 rate u_xx, half a unit of time apart."""
    rng, units = np.random.default_rng(seed), np.linspace(0, 1, 4)[:, None]
    x = (np.arange(cells) + (0 if periodic else 0.5)) / cells
    rate, time = (0.5 + 1.5 * units)[..., None, None], 0.5 * np.arange(frames)[:, None, None]
    wave = np.sin(2 * np.pi * (x + rng.random((4, 1, 1, 1))))
    return batch_of(3 + wave * np.exp(-0.01 * rate * (2 * np.pi) ** 2 * time), units)
