"""One validation in full, where an `Evaluation` has only its statistics."""

from msgspec import Struct

from ogas_hpc.domain.arrays import Array


class Scorecard(Struct, frozen=True, eq=False):
    step: int
    transitions: Array
    """A row for each prediction: its simulation, the frame that it aims at, and its error."""
    points: Array
    """A row for each simulation: its number, then its unit coordinates."""
