"""Simulations, their attempts, and the data that they become."""

from typing import Literal, TypeAlias

from msgspec import Struct

from ogas_hpc.domain.arrays import Array
from ogas_hpc.domain.mesh import Drawn, Geometry

TRAINING = "training"

Failure: TypeAlias = Literal["diverged", "crashed", "timeout", "shape", "rejected", "lost"]


class Attempt(Struct, frozen=True, array_like=True):
    """One try at a simulation. Connections add the trainer's incarnation."""

    purpose: str
    """`TRAINING`, or the name of a held-out set. Each numbers its simulations from 0."""
    simulation: int
    number: int


class Assignment(Struct, frozen=True, eq=False):
    attempt: Attempt
    unit: Array
    """The point, as float64 unit coordinates."""


class Trajectory(Struct, frozen=True, eq=False):
    simulation: int
    unit: Array
    frames: Array
    """(time, channels, *grid), or (time, channels, points) on a mesh."""
    meshes: tuple[Geometry, ...] = ()
    """None on a grid, one if the mesh stands still, or else one for each frame."""


class Batch(Struct, frozen=True, eq=False):
    """Windows of consecutive frames, drawn for one training step."""

    windows: Array
    """(batch, window, channels, *grid), or (batch, window, channels, points) on a mesh."""
    lengths: Array
    """Real frames in each window. A simulation shorter than a window repeats its last frame."""
    simulations: Array
    units: Array
    drawn: Drawn | None = None


class Scores(Struct, frozen=True, eq=False):
    """How hard some training samples were. Higher is harder."""

    step: int
    simulations: Array
    units: Array
    values: Array


class Proposal(Struct, frozen=True, eq=False):
    unit: Array
    source: str
    """Where the point came from: `uniform`, `generated`, `sobol`, ..."""


class SimulationRecord(Struct, frozen=True, eq=False, kw_only=True):
    """A line of the simulation log. A later line about a simulation replaces the earlier ones."""

    id: int
    unit: Array
    source: str
    state: Literal["running", "done", "failed"]
    attempts: int
    step: int = 0
    """The trainer's step when the point was first handed out."""
    frames: int = 0
    seconds: float = 0.0
    failure: Failure | None = None
    detail: str = ""
    log: str = ""
    """The end of a failed solver's output."""
    start_time: float | None = None
    """Physical, if the solver gives it. Frames are evenly spaced from here to `end_time`."""
    end_time: float | None = None
