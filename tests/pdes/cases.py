from pathlib import Path

import numpy as np

from ogas_hpc.domain import Space

LIMITS = {"kdv1d": 5e-4, "ks1d": 1e-3, "ks2d": 3.2e-3, "gray_scott": 2.5e-4, "kolmogorov": 5e-4}
"""Relative error of one frame at default settings."""


def reference(name):
    """Converged solutions, made with exponax 0.1.0 and confirmed by an independent integrator."""
    with np.load(Path(__file__).parent / "reference" / f"{name}.npz") as file:
        data = dict(file)
    return data | {"grid": data["start"].shape[-1]}


def worst_error(found, expected):
    pairs = zip(found, expected, strict=True)
    return np.max([np.linalg.norm(one - truth) / np.linalg.norm(truth) for one, truth in pairs])


def space_of(solver):
    return Space(solver.problem.parameters(solver.points))


def random_points(solver, count, seed=0):
    space = space_of(solver)
    units = np.random.default_rng(seed).random((count, space.dimensions))
    return [space.point(unit) for unit in units]
