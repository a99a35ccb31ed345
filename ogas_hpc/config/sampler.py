"""The `[sampler]` table."""

from typing import Literal

from ogas_hpc.config.base import Reference, Settings


class SamplerSettings(Settings):
    method: Reference = "ogas"
    """`ogas`, `uniform`, `sobol`, `sbal`, `top-k`, `breed`, or "file.py:build"."""
    signal: Literal["loss", "uncertainty"] = "loss"
    """What makes a sample hard: its error, or the ensemble's disagreement."""
    rounds: int = 10

    @property
    def adaptive(self) -> bool:
        """Whether points depend on training, and so need a sampler job."""
        return self.method not in ("uniform", "sobol")

    @property
    def needs_surrogate(self) -> bool:
        return self.method in ("sbal", "top-k")
