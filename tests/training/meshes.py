"""Fields with known values on meshes that differ, and learners for them."""

import numpy as np

from ogas_hpc.domain import Batch, Drawn, Geometry, MeshKind, Trajectory
from tests.training.cases import learner_of, problem_of, trained

KIND = MeshKind(2, ("wall",), ("edge",))
POINTS = 1024


def run(seed, points=300, frames=1):
    """A wave on points that crowd at x = 0, with the areas that they stand for."""
    rng = np.random.default_rng(seed)
    unit, (s, y) = rng.random(2), rng.random((2, points))
    x = s**2
    shifts = (0.1 + 0.4 * unit[0]) * (1 + np.arange(frames))[:, None]
    values = np.stack([np.sin(4 * x + 3 * shifts) + 2, 100 * y * shifts], 1).astype(np.float32)
    tables = (np.stack([x, y]), x[None], x[None] < 0.01, 2 * s / points)
    mesh = Geometry(*(each if each.dtype == bool else each.astype(np.float32) for each in tables))
    return Trajectory(seed, unit, values, (mesh,))


def batch(seed, frames=1):
    runs = [run(1000 + 4 * seed + row, POINTS, frames) for row in range(4)]
    parts = [
        [getattr(each.meshes[0], name) for each in runs] for name in Geometry.__struct_fields__
    ]
    drawn = Drawn(Geometry(*map(np.stack, parts)), np.ones((4, POINTS), np.float32))
    windows, units = (
        np.stack([each.frames for each in runs]),
        np.stack([each.unit for each in runs]),
    )
    return Batch(windows, np.full(4, frames), np.arange(4), units, drawn)


def learner(kind="steady", steps=3, device="cpu", **surrogate):
    told = ("rate", "phase")
    problem = problem_of((2,), mesh=KIND, kind=kind, conditioning=told, periodic=False)
    fresh = learner_of(problem, steps=steps, device=device, surrogate=surrogate)
    return trained(fresh, steps, lambda seed: batch(seed, 1 if kind == "steady" else 3))


def arguments(trajectory, at=slice(None)):
    mesh = trajectory.meshes[0]
    return {"positions": mesh.positions.T[at], "features": {"wall": mesh.features[0, at]}}
