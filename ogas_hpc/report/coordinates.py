"""The single numbers of a parameter space, and how they bear on something measured."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib.axis import Axis
from scipy.stats import rankdata

from ogas_hpc.domain import Array, Choice, Parameter, Real, Space
from ogas_hpc.report.words import clipped, value_text
from ogas_hpc.samplers.relevance import relevant_columns

_MOST_TICKS = 8


@dataclass(frozen=True)
class Coordinate:
    """A parameter, or one component of a vector."""

    name: str
    kind: Parameter
    column: int

    def text(self, unit: float) -> str:
        value = self.kind.value(np.array([unit]))
        return value_text(value[0] if isinstance(value, list) else value)

    def groups(self, count: int = 4) -> list[tuple[float, float]]:
        """Equal parts of the unit interval, none of which splits an option or a whole number."""
        if isinstance(self.kind, Choice):
            edges = np.linspace(0, 1, len(self.kind.options) + 1)
        elif isinstance(self.kind, Real):
            edges = np.linspace(0, 1, count + 1)
        else:
            values = self.kind.high - self.kind.low + 1
            edges = np.unique(np.linspace(0, values, count + 1).round()) / values
        return list(pairwise(edges))

    def members(self, units: Array, group: tuple[float, float]) -> Array:
        values = units[:, self.column].clip(0, 1 - 1e-7)
        return (values >= group[0]) & (values < group[1])

    def describe(self, *groups: tuple[float, float]) -> str:
        inset = 0 if isinstance(self.kind, Real) else 1e-9
        ends = [(self.text(low + inset), self.text(high - inset)) for low, high in groups]
        return f"{self.name} is " + " or ".join(" to ".join(dict.fromkeys(each)) for each in ends)

    def label(self, axis: Axis) -> None:
        """Mark an axis of unit coordinates with the solver's values."""
        ticks = [0.0, 0.5, 1.0]
        if not isinstance(self.kind, Real):
            ticks = [(low + high) / 2 for low, high in self.groups()]
        ticks = ticks[:: 1 + (len(ticks) - 1) // _MOST_TICKS]
        axis.set_ticks(ticks, [clipped(self.text(tick), 10) for tick in ticks])
        axis.set_label_text(clipped(self.name, 28))
        assert axis.axes
        axis.axes.set(**{f"{axis.axis_name}lim": (-0.04, 1.04)})  # type: ignore[attr-defined]


def coordinates_of(space: Space) -> list[Coordinate]:
    return [
        Coordinate(f"{name}[{index}]" if kind.dimensions > 1 else name, kind, at.start + index)
        for name, kind, at in space.columns()
        for index in range(kind.dimensions)
    ]


def telling(space: Space, units: Array, values: Array) -> list[Coordinate]:
    """Those that explain the order of `values` better than chance, of however many, would."""
    units = units[:, : space.dimensions]  # A fidelity level may follow.
    columns = relevant_columns(units, rankdata(values), 0) if len(values) > 8 else ()
    every = coordinates_of(space)
    return [every[column] for column in columns]
