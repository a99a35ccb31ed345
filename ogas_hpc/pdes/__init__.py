"""The built-in problems and their spectral solver."""

from ogas_hpc.pdes.campaigns import describe_built_in, load_built_in
from ogas_hpc.pdes.solver import make

__all__ = ["describe_built_in", "load_built_in", "make"]
