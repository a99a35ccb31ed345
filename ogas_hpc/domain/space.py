"""Parameter spaces. Inside the product a point is a row of coordinates in the unit cube."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from ogas_hpc.domain.arrays import Array

Point: TypeAlias = dict[str, Any]
"""A point as a solver sees it: name to float, int, chosen option or list of floats."""


class Real(Struct, frozen=True, tag="real"):
    """A number in a range or, with `size`, a vector of them."""

    low: float
    high: float
    log: bool = False
    size: int | None = None

    @property
    def dimensions(self) -> int:
        return self.size or 1

    def value(self, unit: Array) -> Any:
        if self.log:
            values = self.low * (self.high / self.low) ** unit
        else:
            values = self.low + (self.high - self.low) * unit
        listed = np.clip(values, self.low, self.high).tolist()
        return listed if self.size else listed[0]

    def unit(self, value: Any) -> Array:
        values = np.asarray(value, dtype=float).reshape(self.dimensions)
        if self.log:
            return np.asarray(np.log(values / self.low) / math.log(self.high / self.low))
        return np.asarray((values - self.low) / (self.high - self.low))

    def features(self, units: Array) -> Array:
        return units


class Integer(Struct, frozen=True, tag="integer"):
    """A whole number, both ends included."""

    low: int
    high: int

    @property
    def dimensions(self) -> int:
        return 1

    def value(self, unit: Array) -> int:
        return self.low + int(_cell(unit, self.high - self.low + 1)[0])

    def unit(self, value: Any) -> Array:
        return np.array([(value - self.low + 0.5) / (self.high - self.low + 1)])

    def features(self, units: Array) -> Array:
        count = self.high - self.low + 1
        return (np.floor(np.where(units == 1, count - 1, units * count)) + 0.5) / count


class Choice(Struct, frozen=True, tag="choice"):
    """One of several options, which have no order."""

    options: tuple[str | bool | int | float, ...]

    @property
    def dimensions(self) -> int:
        return 1

    def value(self, unit: Array) -> Any:
        return self.options[int(_cell(unit, len(self.options))[0])]

    def unit(self, value: Any) -> Array:
        return np.array([(self.options.index(value) + 0.5) / len(self.options)])

    def features(self, units: Array) -> Array:
        return np.eye(len(self.options))[_cell(units[:, 0], len(self.options))]


Parameter: TypeAlias = Real | Integer | Choice


class Space(Struct, frozen=True):
    parameters: dict[str, Parameter]

    @property
    def dimensions(self) -> int:
        return sum(parameter.dimensions for parameter in self.parameters.values())

    def point(self, unit: Array) -> Point:
        """Name and scale one row of unit coordinates."""
        unit = np.asarray(unit, dtype=float)
        return {name: kind.value(unit[columns]) for name, kind, columns in self.columns()}

    def unit(self, point: Mapping[str, Any]) -> Array:
        """Invert `point`. A parameter that is left out gets the middle of its range."""
        unit = np.full(self.dimensions, 0.5)
        for name, kind, columns in self.columns():
            if name in point:
                unit[columns] = kind.unit(point[name])
        return unit

    def features(self, units: Array, names: Sequence[str]) -> Array:
        """Encode the named parameters of rows of unit coordinates as a network's input."""
        parts = [kind.features(units[:, at]) for name, kind, at in self.columns() if name in names]
        return np.concatenate([units[:, :0], *parts], axis=1, dtype=np.float32)

    def columns(self) -> Iterator[tuple[str, Parameter, slice]]:
        start = 0
        for name, parameter in self.parameters.items():
            yield name, parameter, slice(start, start + parameter.dimensions)
            start += parameter.dimensions


def _cell(units: Array, count: int) -> Array:
    return np.clip((units * count).astype(np.int64), 0, count - 1)
