"""A batch of frames by name, as users' functions see it."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Point, Problem
from ogas_hpc.physics.lattice import Lattice


class Mesh(Protocol):
    """A `Geometry`, or the same in tensors."""

    @property
    def positions(self) -> Any: ...
    @property
    def features(self) -> Any: ...
    @property
    def regions(self) -> Any: ...
    @property
    def weights(self) -> Any: ...


def sent(values: Any, like: Tensor) -> Tensor:
    """Put host values beside a tensor, without waiting for its GPU."""
    if isinstance(values, Tensor):
        return values.to(like)
    tensor = torch.tensor(np.asarray(values), dtype=like.dtype)
    return tensor.pin_memory().to(like.device, non_blocking=True) if like.is_cuda else tensor


class Points:
    """A batch's points. A prediction knows only the parameters that the surrogate is told."""

    def __init__(self, problem: Problem, units: Array, like: Tensor) -> None:
        self._problem, self._units, self._like = problem, units, like
        self._axes = [1] * (1 if problem.mesh else len(problem.shape or ()) - 1)

    @cached_property
    def each(self) -> list[Point]:
        space, told = self._problem.space, self._problem.conditioning
        columns = [(name, kind, at) for name, kind, at in space.columns() if name in told]
        return [{name: kind.value(unit[at]) for name, kind, at in columns} for unit in self._units]

    @cached_property
    def named(self) -> dict[str, Tensor]:
        """The numbers among them, each shaped to broadcast against a field."""
        values = {name: np.array([point[name] for point in self.each]) for name in self.each[0]}
        return {
            name: self.columns(column)
            for name, column in values.items()
            if column.dtype.kind != "U"
        }

    def columns(self, rows: Array) -> Tensor:
        """Turn (batch,) or (batch, components) into ([components,] batch, 1, ...)."""
        return sent(rows.T.reshape(*rows.T.shape, *self._axes), self._like)


class GridDerivative:
    """`d(values, 0, 0)` is the second derivative along the first axis."""

    def __init__(self, lattice: Lattice, spacings: list[Tensor | float]) -> None:
        self._lattice, self._spacings = lattice, spacings
        self.reach = 0
        """How many cells from an edge the one-sided differences have spread."""

    def __call__(self, values: Tensor, *axes: int) -> Tensor:
        check_axes(axes, self._lattice.dimensions)
        for axis in sorted(set(axes)):
            order = axes.count(axis)
            self.reach = max(self.reach, (order + 1) // 2)
            values = self._lattice.derivative(values, axis, order) / self._spacings[axis] ** order
        return values


def check_axes(axes: tuple[int, ...], dimensions: int) -> None:
    if not axes or not set(axes) <= set(range(dimensions)):
        raise ValueError(f"d(values, ...) takes axes from 0 to {dimensions - 1}, not {axes}")


def grid_arguments(lattice: Lattice, points: Points, like: Tensor) -> dict[str, Any]:
    spacings = lattice.spacings(points.named)
    positions = [lattice.places(axis, like) * step for axis, step in enumerate(spacings)]
    return {"point": points.named, "positions": positions, "d": GridDerivative(lattice, spacings)}
