"""The `[sampler]` table."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from ogas_hpc.config.base import (
    Count,
    Positive,
    Reference,
    Settings,
    Share,
    Whole,
    refusal,
    suggest,
)
from ogas_hpc.config.references import is_reference

METHODS = ("ogas", "uniform", "sobol", "sbal", "top-k", "breed")


class SamplerSettings(Settings):
    method: Reference = "ogas"
    """`ogas`, `uniform`, `sobol`, `sbal`, `top-k`, `breed`, or "file.py:build"."""
    signal: str = "loss"
    """What makes a sample hard: `loss`, `uncertainty`, or the error in one of `[quantities]`."""
    share: Share | None = None
    """The share of points that are steered; the rest are uniform. By default 0.7; SBAL: 1."""
    generations: Count | None = None
    """OGAS and Breed: updates in a campaign. By default 30, but 10 to 100 steps apart."""
    ramp: Count = 4
    """OGAS and Breed: generations over which the steered share rises."""
    history: Count = 6000
    """The newest (point, score) pairs that are kept."""

    generator: Literal["compact", "paper"] = "compact"
    """OGAS: the form of the diffusion model. `compact` learns from a few hundred points."""
    target: Positive = 2.5
    """OGAS: ask for scores of `target` × √U deviations above the mean, with U uniform."""
    guidance: Annotated[float, Field(ge=0)] = 2
    """OGAS: strength of classifier-free guidance. 1 is plain conditioning."""
    debias: bool = True
    """OGAS: weight the history so that it looks uniform to the generator."""
    focus: Whole = 6
    """OGAS: steer this many coordinates, and any more that clearly affect the score. 0: all."""
    width: Count = 128
    """OGAS: width of the generator."""
    learning_rate: Positive = 1e-3
    """OGAS: the generator's learning rate."""
    updates: Positive = 1.25
    """OGAS: updates of the generator for each step of the trainer, at most."""

    rounds: Count = 10
    """SBAL and Top-K: rounds in a campaign. The first is uniform."""
    pool: Count | None = None
    """SBAL and Top-K: candidates in a round. By default 5 for each simulation, at least 256."""
    power: Positive = 1
    """SBAL and Breed: draw in proportion to this power of the score."""
    sigma: Positive = 0.1
    """Breed: deviation of a point from its parent, as a share of each range."""

    @field_validator("method")
    @classmethod
    def _known(cls, method: str) -> str:
        if method in METHODS or is_reference(method):
            return method
        known = (*METHODS, '"file.py:build"')
        raise refusal(f'"{method}" is not a sampler', suggest(method, known))

    @property
    def adaptive(self) -> bool:
        """Whether points depend on training, and so need a sampler job."""
        return self.method not in ("uniform", "sobol")

    @property
    def needs_surrogate(self) -> bool:
        return self.method in ("sbal", "top-k")

    def interval(self, steps: int) -> int:
        """The trainer's steps between two generations or rounds, in a campaign of `steps`."""
        count = self.rounds if self.needs_surrogate else self.generations
        if count:
            return max(1, steps // count)
        return min(max(steps // 30, 10), 100, max(1, steps // 8))
