"""A frame that says more than its values.

Users' own interpreters load this file by its path, so it needs only Python 3.10 and NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Frame:
    values: Any
    """An array of shape (channels, *grid), or a dict from names to arrays of the grid's shape.
    On a mesh, (channels, points)."""
    time: float | None = None
    fields: Sequence[str] = ()
    """The channels' names, if `values` is an array."""
    units: Mapping[str, str] = field(default_factory=dict)
    """From a field's name to its unit."""
    start: Sequence[int] | None = None
    """For one rank's part: the index of its first cell in the whole grid."""
    grid: Sequence[int] | None = None
    """For one rank's part: the shape of the whole grid."""
    positions: Any = None
    """On a mesh: (points, dimensions). A later frame without them lies on the last mesh given."""
    weights: Any = None
    """(points,): the volume or area that each point stands for."""
    features: Mapping[str, Any] = field(default_factory=dict)
    """Inputs that are known before the solver runs, by name: (points,) or (points, components)."""
    regions: Mapping[str, Any] = field(default_factory=dict)
    """Parts of the mesh, by name: a mask of the points, or their indices."""

    def __post_init__(self) -> None:
        if isinstance(self.values, Mapping):
            object.__setattr__(self, "fields", tuple(map(str, self.values)))
            object.__setattr__(self, "values", list(self.values.values()))
        elif type(self.fields) is not tuple:
            names = () if self.fields is None else np.ravel(self.fields)
            object.__setattr__(self, "fields", tuple(map(str, names)))
        for name in ("units", "features", "regions"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, {})
            elif not isinstance(getattr(self, name), Mapping):
                raise ValueError(f'{name} need names; give a dict, as in {name}={{"a": ...}}')
        if self.time is not None and not isinstance(self.time, float):
            object.__setattr__(self, "time", _time(self.time))
        parts = self.values if isinstance(self.values, (list, tuple)) else [self.values]
        for part in (*parts, self.positions, self.weights, *self.features.values()):
            if hasattr(part, "filled") and np.ma.is_masked(part):
                raise ValueError("a field has masked cells; give them a value, as in u.filled(0)")
        if unknown := [name for name in self.units if name not in self.fields]:
            cause = f"units are given for {unknown}, which are not fields"
            raise ValueError(f"{cause}; give the values as a dict with those names")
        if self.start is not None or self.grid is not None:
            start, grid = (np.ravel(np.asarray(each)) for each in (self.start, self.grid))
            if start.shape != grid.shape or {start.dtype.kind, grid.dtype.kind} - {"i", "u"}:
                fix = "give each a whole number for each grid axis"
                raise ValueError(f"a part of a frame needs both `start` and `grid`; {fix}")
            object.__setattr__(self, "start", tuple(start.tolist()))
            object.__setattr__(self, "grid", tuple(grid.tolist()))
        if self.positions is None and (self.weights is not None or self.features or self.regions):
            raise ValueError("weights, features and regions belong to a mesh; give its `positions`")
        if self.positions is not None and self.grid is not None:
            raise ValueError("`start` and `grid` are for grids; a rank's part of a mesh needs none")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)


def _time(given: Any) -> float:
    if np.size(given) != 1:
        raise ValueError("a frame's second argument is its time; write positions=... for a mesh")
    try:
        return float(np.asarray(given).item())
    except (TypeError, ValueError):
        raise ValueError(f"a frame's time is {given!r:.40}; give a real number") from None
