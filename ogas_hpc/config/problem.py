"""The `[problem]` table."""

from typing import Literal

from ogas_hpc.config.base import Count, Reference, Seconds, Settings


class ProblemSettings(Settings):
    solver: Reference
    """`kdv1d`, `ks1d`, `ks2d`, `gray_scott`, `kolmogorov`, or "file.py:simulate"."""
    grid: Count | None = None
    """Built-in solvers: points per axis. By default 128 in 1D and 64 in 2D."""
    frames: Count | None = None
    """Built-in solvers: frames in a training simulation. By default 77 in 1D and 32 in 2D."""
    batch: Count = 1
    """Built-in solvers: simulations that a worker advances at once, for small grids and GPUs."""
    kind: Literal["transient", "steady"] = "transient"
    """A steady solver's last frame is its result."""
    periodic: bool = False
    """Whether a user's grid wraps around."""
    conditioning: list[str] | None = None
    """The parameters that the surrogate is told. By default all of a user's, or a built-in's
    coefficient."""
    constraint: Reference | None = None
    """A function, "file.py:allowed", that takes a point and says whether it may be simulated."""
    timeout: Seconds | None = None
    """Longest wait for a frame. By default 20 times the slowest simulation so far, and at least
    an hour."""
    max_attempts: Count = 5
    """Tries at a simulation whose worker is lost."""
