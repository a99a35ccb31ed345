"""What a network must fit."""

from dataclasses import dataclass

import numpy as np

from ogas_hpc.domain import Problem
from ogas_hpc.domain.levels import conditions_of


@dataclass(frozen=True)
class Layout:
    """A network maps (batch, inputs, *grid) and (batch, conditions) to (batch, outputs, *grid).

    On meshes `grid` is empty, and tensors have an axis of points in its place. The inputs there are
    positions, features and any state, in that order.
    """

    inputs: int
    outputs: int
    conditions: int
    grid: tuple[int, ...]
    periodic: bool
    dimensions: int = 0
    """Of the positions among the inputs."""
    vector_inputs: tuple[tuple[int, ...], ...] = ()
    """The channels of each vector that turns with the mesh, the positions aside."""
    vector_outputs: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, problem: Problem, features: int = 0) -> "Layout":
        assert problem.shape is not None
        channels, *grid = problem.shape
        anywhere = np.zeros((1, problem.space.dimensions))
        steady = problem.kind == "steady"
        dimensions = problem.mesh.dimensions if problem.mesh else len(grid) * steady
        return cls(
            inputs=dimensions + features + (0 if steady else channels),
            outputs=channels,
            conditions=conditions_of(problem, anywhere).shape[1],
            grid=tuple(grid),
            periodic=problem.periodic,
            dimensions=dimensions,
        )
