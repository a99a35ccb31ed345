"""What is known about a problem beside its data: constraints, equations and integrals."""

from ogas_hpc.physics.laws import Laws
from ogas_hpc.physics.quantities import Quantities

__all__ = ["Laws", "Quantities"]
