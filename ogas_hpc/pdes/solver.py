"""A built-in solver: NumPy in, NumPy out, whatever the device."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextvars import copy_context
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

_MATRIX_POINTS = {1: 256, 2: 112}
"""By dimensions: the largest grid on which matrices beat FFTs."""
_BATCH_VALUES = 32_768
"""Larger batches leave a core's cache, and then run slower than their parts."""

_thread_pools = cache(ThreadpoolController)


def make(name: str, grid: int | None = None, device: str = "cpu", threads: int = 1) -> "Solver":
    """Return a built-in solver with `grid` points per axis."""
    problem = look_up(name)
    return Solver(problem, problem.points(grid), device, threads)


def one_blas_thread() -> Any:
    """Our matrices are too small to share among threads. Lasts, unless used in a `with`."""
    return _thread_pools().limit(limits=1, user_api="blas")


class Solver:
    def __init__(self, problem: BuiltIn, points: int, device: str = "cpu", threads: int = 1):
        self.problem, self.points, self.device, self.threads = problem, points, str(device), threads
        self.shape, self.highest = problem.shape(points), problem.pde.highest_mode(points)
        self._grid = lru_cache(maxsize=16)(self._build_grid)
        self._stepper = lru_cache(maxsize=2)(self._build_stepper)
        self._fine_decay = lru_cache(maxsize=2)(self._build_fine_decay)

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

    def frames(self, state: ArrayLike, coefficient: ArrayLike | None) -> Iterator[Array]:
        """Yield the later frames without end. Quicker than `advance` in a loop, which restarts."""
        shape, frames = np.shape(state), self._frames(*self._check(state, coefficient), 1)
        return (frame.reshape(shape) for frame in frames)

    def simulate(self, points: Sequence[Point], frames: int) -> Iterator[Array]:
        """Warm up, then yield each frame of all the points as one array."""
        coefficient = self.problem.coefficient
        states, coefficients = self._check(
            [self.initial(point) for point in points],
            [point[coefficient.name] for point in points] if coefficient else None,
        )
        return islice(self._frames(states, coefficients, self.problem.warm_up), frames)

    def _check(self, state: ArrayLike, given: ArrayLike | None) -> tuple[Array, Coefficients]:
        states, coefficient = np.array(state, np.float32, order="C"), self.problem.coefficient
        if states.shape[-len(self.shape) :] != self.shape or not states.size:
            raise ValueError(f"a state has shape {self.shape}, but this one has {states.shape}")
        states = states.reshape(-1, *self.shape)
        if not coefficient:
            return states, (0.0,) * len(states)
        values = np.asarray(given, float).ravel().tolist()
        if len(values) not in (1, len(states)) or not all(0 < one < math.inf for one in values):
            raise ValueError(f"give a positive {coefficient.name}, or one each, not {given!r}")
        return states, tuple(values * (len(states) // len(values)))

    def _frames(self, states: Array, coefficients: Coefficients, first: int) -> Iterator[Array]:
        if not first:
            yield states
        groups = list(self._groups(coefficients))
        runs = [
            self._run(states[rows], tuple(coefficients[row] for row in rows), max(first, 1))
            for rows in groups
        ]
        order = np.argsort(np.concatenate(groups))
        # A blow-up shows as values that are not finite. A `with` for each frame would cost more.
        (quietly := copy_context()).run(np.seterr, all="ignore")
        while True:
            parts = [quietly.run(next, run) for run in runs]
            yield np.concatenate(parts)[order] if len(parts) > 1 else parts[0]

    def _groups(self, coefficients: Coefficients) -> Iterator[list[int]]:
        """Simulations advance together only on the grid that each would have alone."""
        alike = defaultdict(list)
        for row, coefficient in enumerate(coefficients):
            alike[self._layout(coefficient)].append(row)
        for (points, _), rows in alike.items():
            fits = max(_BATCH_VALUES // math.prod(self.problem.shape(points)), 1)
            size = fits if self.device == "cpu" else len(rows)
            yield from (rows[at : at + size] for at in range(0, len(rows), size))

    def _run(self, states: Array, coefficients: Coefficients, first: int) -> Iterator[Array]:
        stepper = self._stepper(coefficients)
        grid = self._grid(self.points, stepper.grid.highest)
        spectra = stepper.frames(grid.to_spectral(grid.array(states)))
        for spectrum in islice(spectra, first - 1, None):
            yield grid.numpy(grid.to_physical(spectrum))

    def _layout(self, coefficient: float) -> tuple[int, int]:
        """The points on which products are taken, and the highest mode that they act on."""
        pde, highest = self.problem.pde, self.highest
        points = max(self.points, math.floor(2 * (highest + 1) / pde.dealias))
        if self.device == "cpu":  # A GPU gains more from one large batch.
            points, highest = pde.economise(coefficient, points, highest)
        # Any finer grid gives the same products, so take a size that transforms quickly.
        while points % 4 or (points > _MATRIX_POINTS[pde.dimensions] and 30**30 % points):
            points += 1
        return points, highest

    def _fine_modes(self, states: Array, coefficients: Coefficients, steps: int) -> Array | float:
        """Modes past the dealiasing limit feel only the linear part."""
        grid = self._grid(self.points, (self.points - 1) // 2)
        with np.errstate(all="ignore"):
            if (decay := self._fine_decay(grid, coefficients, steps)) is None:
                return 0
            return grid.numpy(grid.to_physical(decay * grid.to_spectral(grid.array(states))))

    def _build_fine_decay(self, grid: Grid, coefficients: Coefficients, steps: int) -> Spectrum:
        pde = self._equation(grid, coefficients)
        fine = sum(abs(modes) > self.highest for modes in grid.modes) > 0
        decay = fine * grid.xp.exp(pde.linear() * fine * pde.frame_step * steps)
        return grid.constant(decay) if abs(decay).max() > 1e-8 else None

    def _build_stepper(self, coefficients: Coefficients) -> Stepper:
        return Stepper(self._equation(self._grid(*self._layout(coefficients[0])), coefficients))

    def _build_grid(self, points: int, highest: int) -> Grid:
        dimensions = self.problem.pde.dimensions
        if self.device != "cpu":
            from ogas_hpc.pdes.gpu import TorchGrid

            return TorchGrid(points, dimensions, highest, self.device)
        if points <= _MATRIX_POINTS[dimensions]:
            return MatrixGrid(points, dimensions, highest)
        return FFTGrid(points, dimensions, highest, self.threads)

    def _equation(self, grid: Grid, coefficients: Coefficients) -> PDE:
        return self.problem.pde(grid, grid.column(np.array(coefficients)))
