"""A grid's place in space, and derivatives on it."""

import math

import torch
from torch import Tensor

from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.domain import Problem
from ogas_hpc.pdes.grid import MatrixGrid
from ogas_hpc.pdes.suite import SUITE


class Lattice:
    """Evenly spaced values, at nodes or at the centres of cells."""

    def __init__(self, problem: Problem, physics: PhysicsSettings) -> None:
        assert problem.shape is not None
        self.cells, self.periodic = problem.shape[1:], problem.periodic
        self.dimensions, self.centred = len(self.cells), problem.centred
        self._ends = not (self.periodic or self.centred)
        self.intervals = [max(cells - self._ends, 1) for cells in self.cells]
        """How many spacings make each axis's length."""
        self.differences = physics.differences or ("spectral" if self.periodic else "central")
        self.lengths = physics.lengths or [_usual_length(problem)] * self.dimensions

    def spacings(self, point: dict[str, Tensor]) -> list[Tensor | float]:
        return [
            (point[length] if isinstance(length, str) else length) / intervals
            for length, intervals in zip(self.lengths, self.intervals, strict=True)
        ]

    def places(self, axis: int, like: Tensor) -> Tensor:
        """Where the values lie along an axis, in cells. It broadcasts against a field."""
        places = torch.arange(self.cells[axis], dtype=like.dtype, device=like.device)
        return self._along(places + 0.5 * self.centred, axis)

    def volumes(self, like: Tensor) -> Tensor:
        """What each value stands for, in cells. A node at an axis's end has half of one."""
        volumes = like.new_ones(self.cells)
        for axis, cells in enumerate(self.cells):
            if self._ends and cells > 1:
                volumes.movedim(axis, 0)[:: cells - 1] *= 0.5
        return volumes

    def derivative(self, values: Tensor, axis: int, order: int = 1) -> Tensor:
        """Per cell. Differences are of second order, and one-sided at edges."""
        dim, cells = axis - self.dimensions, self.cells[axis]
        if self.differences == "spectral":
            modes = torch.fft.rfftfreq(cells, dtype=values.dtype, device=values.device)
            factor = self._along((2 * math.pi * modes) ** order * 1j**order, axis)
            if order % 2 and not cells % 2:
                factor.narrow(0, -1, 1).zero_()  # The shortest wave has no slope at the points.
            result: Tensor = torch.fft.irfft(torch.fft.rfft(values, dim=dim) * factor, cells, dim)
            return result
        if order > 2:
            return self.derivative(self.derivative(values, axis, 2), axis, order - 2)
        before, after = self._neighbours(values, dim)
        return (after - before) / 2 if order == 1 else after - 2 * values + before

    def divergence_matrix(self, axis: int) -> Tensor:
        """What one component adds to the divergence, per cell, as a matrix along its axis."""
        identity = torch.eye(self.cells[axis], dtype=torch.float64)
        if self.differences == "staggered":  # A value is on its cell's low face.
            high = identity.roll(1, 1)
            return (high if self.periodic else high.triu()) - identity
        columns = identity.view(*identity.shape, *[1] * (self.dimensions - 1 - axis))
        return self.derivative(columns, axis).flatten(1).T

    def section(self, axis: int, share: float, like: Tensor) -> Tensor:
        """Weights along an axis that interpolate a velocity to a share of its length."""
        cells, staggered = self.cells[axis], self.differences == "staggered"
        index = self._along(torch.arange(cells, dtype=like.dtype, device=like.device), axis)
        at = share * self.intervals[axis] - 0.5 * (self.centred and not staggered)
        if self.periodic:
            distances = (index - at + cells / 2) % cells - cells / 2
        else:
            distances = index - (at if staggered else min(max(at, 0), cells - 1))
        halves = 1 + self._ends * (index % max(cells - 1, 1) == 0)  # Undoes their `volumes`.
        return (1 - distances.abs()).clamp(min=0) * halves

    def _neighbours(self, values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        if self.periodic:
            return values.roll(1, dim), values.roll(-1, dim)
        size = values.shape[dim]
        # Past an edge, the parabola through the last three values goes on.
        low, high = (
            3 * values.narrow(dim, edge, 1)
            - 3 * values.narrow(dim, edge + step, 1)
            + values.narrow(dim, edge + 2 * step, 1)
            for edge, step in ((0, 1), (size - 1, -1))
        )
        padded = torch.cat([low, values, high], dim)
        return padded.narrow(dim, 0, size), padded.narrow(dim, 2, size)

    def _along(self, values: Tensor, axis: int) -> Tensor:
        return values.view(-1, *[1] * (self.dimensions - 1 - axis))


def _usual_length(problem: Problem) -> float | str:
    if not (built_in := SUITE.get(problem.name)):
        return 1.0
    if built_in.coefficient and built_in.coefficient.name == "length":
        return "length"
    return float(built_in.pde(MatrixGrid(4, built_in.pde.dimensions, 1), 1.0).length)
