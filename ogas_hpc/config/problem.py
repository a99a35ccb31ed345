"""The `[problem]` table."""

from typing import Literal

from pydantic import Field

from ogas_hpc.config.base import Count, Positive, Reference, Seconds, Settings
from ogas_hpc.config.program import PROGRAM, Command
from ogas_hpc.config.references import is_reference


def is_users_solver(solver: str) -> bool:
    return solver == PROGRAM or is_reference(solver)


class ProblemSettings(Settings):
    solver: Reference
    """`kdv1d`, `ks1d`, `ks2d`, `gray_scott`, `kolmogorov`, "file.py:simulate", or `program` for
    the commands of `[program]`."""
    python: Command | None = None
    """Runs your Python solver apart from ours, as in "env/bin/python" or "mpiexec -n 4 python".
    It needs only NumPy."""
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
    centred: bool = False
    """Whether its values lie at the centres of cells, and not at nodes."""
    units: dict[str, str] = Field(default_factory=dict)
    """The units of your solver's fields, by name."""
    interval: Positive | None = None
    """Physical time between frames. Set it to interpolate a solver that saves at uneven times."""
    conditioning: list[str] | None = None
    """The parameters that the surrogate is told. By default all of a user's, or a built-in's
    coefficient."""
    constraint: Reference | None = None
    """A function, "file.py:allowed", that takes a point and says whether it may be simulated."""
    check: Reference | None = None
    """A function, "file.py:plausible", of a point and a frame. If it returns false or an `assert`
    in it fails, the simulation has failed."""
    timeout: Seconds | None = None
    """Longest wait for a frame. By default 20 times the slowest simulation so far, and at least
    an hour."""
    max_attempts: Count = 5
    """Tries at a simulation whose worker is lost."""
