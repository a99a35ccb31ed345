"""A built-in solver: NumPy in, NumPy out, whatever the device."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from ogas_hpc.domain import Array, CampaignError, Point
from ogas_hpc.pdes.grid import Grid, highest_mode
from ogas_hpc.pdes.stepping import Stepper
from ogas_hpc.pdes.suite import SUITE, BuiltIn


def make(name: str, grid: int | None = None, device: str = "cpu") -> "Solver":
    if name not in SUITE:
        raise CampaignError(f"no built-in solver is called {name!r}", f"use {', '.join(SUITE)}")
    return Solver(SUITE[name], grid or SUITE[name].grid, device)


class Solver:
    def __init__(self, problem: BuiltIn, points: int, device: str = "cpu") -> None:
        self.problem, pde = problem, problem.pde
        self.shape = (len(pde.fields), *[points] * pde.dimensions)
        self.grid = Grid(points, pde.dimensions, highest_mode(points, pde.dealias))

    def initial(self, point: Point) -> Array:
        x = np.arange(self.shape[-1]) / self.shape[-1]
        return self.problem.initial.state(point, x).astype(np.float32)

    def advance(self, state: ArrayLike, coefficient: ArrayLike | None, steps: int = 1) -> Array:
        given = np.asarray(state, np.float32)
        frames = self._frames(given.reshape(-1, *self.shape), coefficient, steps)
        return next(frames).reshape(given.shape)

    def simulate(self, points: Sequence[Point], frames: int) -> Iterator[Array]:
        name = self.problem.coefficient
        coefficients = [point[name] for point in points] if name else None
        states = np.stack([self.initial(point) for point in points])
        return islice(self._frames(states, coefficients, self.problem.warm_up), frames)

    def _frames(self, states: Array, coefficient: ArrayLike | None, skip: int) -> Iterator[Array]:
        values = np.asarray(coefficient, float).reshape(-1, *[1] * len(self.shape))
        stepper = Stepper(self.problem.pde(self.grid, self.grid.array(values)))
        if not skip:
            yield states
        spectra = islice(stepper.frames(self.grid.to_spectral(states)), max(skip - 1, 0), None)
        while True:
            with np.errstate(all="ignore"):
                frame = self.grid.to_physical(next(spectra))
            yield frame
