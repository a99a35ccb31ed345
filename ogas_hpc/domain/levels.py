"""Fidelity levels, numbered from the cheapest.

A simulation's level is one more coordinate after its point's, which the coordinator sets and no
sampler sees. A point without it, such as a held-out one or a user's, is at the finest level.
"""

import numpy as np
from msgspec.structs import replace

from ogas_hpc.domain.arrays import Array
from ogas_hpc.domain.problem import Problem
from ogas_hpc.domain.space import Choice, Space

LEVEL = "fidelity"
"""The coordinate's name in archives and listings."""


def with_level(problem: Problem) -> Problem:
    """With the level as its last parameter, which is how archives and listings show it."""
    if not problem.levels:
        return problem
    return replace(
        problem, space=Space({**problem.space.parameters, LEVEL: Choice(problem.levels)})
    )


def placed(problem: Problem, units: Array, level: int = -1) -> Array:
    """One row of a point's coordinates, or several, followed by a level's."""
    if not (count := len(problem.levels)):
        return units
    return np.append(units, np.full((*units.shape[:-1], 1), (level % count + 0.5) / count), -1)


def level_of(problem: Problem, units: Array) -> Array:
    """Of one row, or of several."""
    count = len(problem.levels)
    if units.shape[-1] > problem.space.dimensions:
        return (units[..., -1] * count).astype(np.intp)
    return np.full(units.shape[:-1], max(count - 1, 0))


def is_finest(problem: Problem, units: Array) -> Array:
    return level_of(problem, units) >= len(problem.levels) - 1


def point_of(problem: Problem, units: Array) -> Array:
    """The coordinates without any level."""
    return units[..., : problem.space.dimensions]


def conditions_of(problem: Problem, units: Array) -> Array:
    """What a network is told: the parameters, then a 1 for each refinement that a run has had."""
    features = problem.space.features(units, problem.conditioning)
    if not problem.levels:
        return features
    refined = level_of(problem, units)[:, None] > np.arange(len(problem.levels) - 1)
    return np.concatenate([features, refined], axis=1, dtype=np.float32)
