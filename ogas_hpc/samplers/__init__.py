"""Where to simulate: fixed designs, and samplers that follow training. Only OGAS needs torch."""

from ogas_hpc.samplers.designs import Design, constraint
from ogas_hpc.samplers.interface import UNIFORM, Disagreement, Sampler, generate
from ogas_hpc.samplers.methods import build

__all__ = ["UNIFORM", "Design", "Disagreement", "Sampler", "build", "constraint", "generate"]
