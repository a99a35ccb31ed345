"""Networks that stand in for a solver."""

from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.loading import load
from ogas_hpc.surrogates.prediction import Prediction
from ogas_hpc.surrogates.surrogate import Surrogate

__all__ = ["Layout", "Prediction", "Surrogate", "load"]
