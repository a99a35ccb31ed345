"""What a surrogate answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ogas_hpc.domain import Array


@dataclass(frozen=True, eq=False)
class Prediction:
    mean: Array
    spread: Array | None
    """The standard deviation between members and dropout passes. None if there is only one."""
    scatter: Array | None = None
    """The standard deviation of the solver's own noise in one step, with `surrogate.scatter`."""
    lower: Array | None = None
    upper: Array | None = None
    guaranteed: Array | bool | None = None
    """With a `level`: whether each prediction is like those that were calibrated on."""
    caveats: list[str] = field(default_factory=list)
    """Why one is not, or why the band is infinite."""
    quantities: Mapping[str, Array] = field(default_factory=dict, repr=False)
    """The campaign's `[quantities]` of the predicted frames, each ([batch,] [time])."""
