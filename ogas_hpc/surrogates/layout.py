"""What a network must fit."""

from dataclasses import dataclass

import numpy as np

from ogas_hpc.domain import Problem


@dataclass(frozen=True)
class Layout:
    """A network maps (batch, inputs, *grid) and (batch, conditions) to (batch, outputs, *grid)."""

    inputs: int
    outputs: int
    conditions: int
    grid: tuple[int, ...]
    periodic: bool

    @classmethod
    def of(cls, problem: Problem) -> "Layout":
        assert problem.shape is not None
        channels, *grid = problem.shape
        anywhere = np.zeros((1, problem.space.dimensions))
        return cls(
            inputs=len(grid) if problem.kind == "steady" else channels,
            outputs=channels,
            conditions=problem.space.features(anywhere, problem.conditioning).shape[1],
            grid=tuple(grid),
            periodic=problem.periodic,
        )
