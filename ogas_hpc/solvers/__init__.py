"""The ways in for a solver: built in, Python, a program's files, or a client's socket."""

from ogas_hpc.solvers.campaigns import check_solver, describe, first_frames, load_solver
from ogas_hpc.solvers.errors import SimulationError

__all__ = ["SimulationError", "check_solver", "describe", "first_frames", "load_solver"]
