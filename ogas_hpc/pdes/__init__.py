"""The built-in problems and their spectral solver, and the way in for a user's solver."""

from ogas_hpc.pdes.campaigns import describe, first_frames, load_solver
from ogas_hpc.pdes.solver import make

__all__ = ["describe", "first_frames", "load_solver", "make"]
