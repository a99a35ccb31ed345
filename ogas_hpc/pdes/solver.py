"""A built-in solver: NumPy in, NumPy out, whatever the device."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from ogas_hpc.domain import Array, Point
from ogas_hpc.pdes.equations import PDE
from ogas_hpc.pdes.grid import FFTGrid, Grid, MatrixGrid, Spectrum
from ogas_hpc.pdes.stepping import Stepper
from ogas_hpc.pdes.suite import BuiltIn, look_up

Coefficients = tuple[float, ...]


def make(name: str, grid: int | None = None, device: str = "cpu", threads: int = 1) -> "Solver":
    """Return a built-in solver with `grid` points per axis."""
    problem = look_up(name)
    return Solver(problem, problem.points(grid), device, threads)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Our matrices are too small to share among threads. Lasts, unless used in a `with`."""
    return _thread_pools().limit(limits=1, user_api="blas")


class Solver:
    def __init__(
        self, problem: BuiltIn, points: int, device: str = "cpu", threads: int = 1
    ) -> None:
        self.problem, self.points, self.device, self.threads = problem, points, str(device), threads
        self.shape = problem.shape(points)
        self._grid = lru_cache(maxsize=16)(self._build_grid)
        self._stepper = lru_cache(maxsize=4)(self._build_stepper)
        self._fine_rates = lru_cache(maxsize=4)(self._build_fine_rates)

    def initial(self, point: Point) -> Array:
        """The initial condition, before any warm-up."""
        x = np.arange(self.points) / self.points
        return self.problem.initial.state(point, x).astype(np.float32)

    def advance(self, state: ArrayLike, coefficient: ArrayLike | None, steps: int = 1) -> Array:
        """Return the state `steps` frames later. A batch takes one coefficient, or one each."""
        if steps < 0 or steps % 1:
            raise ValueError(f"steps must be a whole number, 0 or more, not {steps}")
        states, coefficients = self._check(state, coefficient)
        with one_blas_thread():
            later = next(self._frames(states, coefficients, int(steps)))
            if steps:
                later += self._fine_modes(states, coefficients, steps)
        return later.reshape(np.shape(state))

    def simulate(self, points: Sequence[Point], frames: int) -> Iterator[Array]:
        """Warm up, then yield each frame of all points as one array."""
        name = self.problem.coefficient
        states, coefficients = self._check(
            [self.initial(point) for point in points],
            [point[name] for point in points] if name else None,
        )
        return islice(self._frames(states, coefficients, self.problem.warm_up), frames)

    def _check(self, state: ArrayLike, coefficient: ArrayLike | None) -> tuple[Array, Coefficients]:
        states, name = np.array(state, np.float32, order="C"), self.problem.coefficient
        if states.shape[-len(self.shape) :] != self.shape:
            raise ValueError(f"a state has shape {self.shape}, but this one has {states.shape}")
        states = states.reshape(-1, *self.shape)
        if not name:
            return states, (0.0,) * len(states)
        values = np.asarray(coefficient, float).ravel()
        if len(values) not in (1, len(states)) or not (values > 0).all():
            raise ValueError(f"give a positive {name}, or one for each state, not {coefficient}")
        return states, tuple(np.broadcast_to(values, len(states)).tolist())

    def _frames(self, states: Array, coefficients: Coefficients, first: int) -> Iterator[Array]:
        if not first:
            yield states
        # On a CPU, 2D simulations run apart: each then fits the cache and waits for no other.
        size = 1 if self.device == "cpu" and len(self.shape) > 2 else len(states)
        runs = [
            self._run(states[at : at + size], coefficients[at : at + size], max(first, 1))
            for at in range(0, len(states), size)
        ]
        while True:
            with np.errstate(all="ignore"):  # A blow-up shows as values that are not finite.
                frames = [next(run) for run in runs]
            yield np.concatenate(frames) if len(frames) > 1 else frames[0]

    def _run(self, states: Array, coefficients: Coefficients, first: int) -> Iterator[Array]:
        stepper = self._stepper(coefficients)
        grid = self._grid(self.points, stepper.grid.highest)
        spectra = stepper.frames(grid.to_spectral(grid.array(states)))
        for spectrum in islice(spectra, first - 1, None):
            yield grid.numpy(grid.to_physical(spectrum))

    def _fine_modes(self, states: Array, coefficients: Coefficients, steps: int) -> Array:
        """Modes past the dealiasing limit feel only the linear part."""
        grid = self._grid(self.points, (self.points - 1) // 2)
        fine, rates = self._fine_rates(coefficients)
        factor = grid.constant(fine * grid.xp.exp(steps * rates))
        with np.errstate(all="ignore"):
            return grid.numpy(grid.to_physical(factor * grid.to_spectral(grid.array(states))))

    def _build_fine_rates(self, coefficients: Coefficients) -> tuple[Spectrum, Spectrum]:
        grid = self._grid(self.points, (self.points - 1) // 2)
        pde = self._equation(grid, coefficients)
        fine = sum(abs(modes) > self._highest(self.points) for modes in grid.modes) > 0
        return fine, fine * pde.frame_step * pde.linear()

    def _build_stepper(self, coefficients: Coefficients) -> Stepper:
        points = self.points
        if self.device == "cpu":
            points = math.ceil(min(points, max(map(self.problem.pde.enough_points, coefficients))))
        highest = self._highest(points)
        # Dealiased products are the same on any finer grid, so take one that FFTs like.
        while not self._suits_matrices(points) and 30**20 % points:
            points += 1
        return Stepper(self._equation(self._grid(points, highest), coefficients))

    def _build_grid(self, points: int, highest: int) -> Grid:
        dimensions = self.problem.pde.dimensions
        if self.device != "cpu":
            from ogas_hpc.pdes.gpu import TorchGrid

            return TorchGrid(points, dimensions, highest, self.device)
        if self._suits_matrices(points):
            return MatrixGrid(points, dimensions, highest)
        return FFTGrid(points, dimensions, highest, self.threads)

    def _equation(self, grid: Grid, coefficients: Coefficients) -> PDE:
        column = np.reshape(coefficients, (-1, *[1] * len(self.shape)))
        return self.problem.pde(grid, grid.array(column))

    def _highest(self, points: int) -> int:
        return math.floor(self.problem.pde.dealias * points / 2 - 1 + 1e-9)

    def _suits_matrices(self, points: int) -> bool:
        return points <= (112 if len(self.shape) > 2 else 256)
