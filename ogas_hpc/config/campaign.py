"""The campaign file as a whole."""

from typing import Any

from ogas_hpc.config.base import Count, Settings, Whole
from ogas_hpc.config.buffer import BufferSettings
from ogas_hpc.config.cluster import ClusterSettings
from ogas_hpc.config.problem import ProblemSettings
from ogas_hpc.config.sampler import SamplerSettings
from ogas_hpc.config.training import SurrogateSettings, TrainingSettings
from ogas_hpc.domain import Parameter


class Budget(Settings):
    simulations: Count = 400
    """Training simulations. Held-out ones come on top."""
    steps: Count = 1500
    """Gradient steps."""


class ValidationSettings(Settings):
    simulations: Whole = 100
    """Held-out simulations, at Halton points."""
    seed: Whole = 0
    """Fixes the held-out points, whatever the campaign's seed."""
    frames: Count | None = None
    """Built-in solvers: frames in a held-out simulation."""
    directory: str | None = None
    """Where the set is kept, to share it between campaigns. By default, in the campaign."""
    generated: Whole = 0
    """Size of a second set, drawn from the sampler's generator when training ends."""
    every_steps: Count | None = None
    """By default, ten times in a campaign."""


class CheckpointSettings(Settings):
    every_steps: Count = 500
    every: float = 900
    """Also after this many seconds, if anything has moved."""
    keep: int = 2


class Campaign(Settings):
    seed: Whole = 0
    problem: ProblemSettings
    space: dict[str, Any] = {}
    budget: Budget = Budget()
    sampler: SamplerSettings = SamplerSettings()
    surrogate: SurrogateSettings = SurrogateSettings()
    training: TrainingSettings = TrainingSettings()
    buffer: BufferSettings = BufferSettings()
    validation: ValidationSettings = ValidationSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    cluster: ClusterSettings = ClusterSettings()

    @property
    def parameters(self) -> dict[str, Parameter]:
        """`[space]` in the domain's terms."""
        raise NotImplementedError

    @property
    def window(self) -> int:
        """Consecutive frames in a training sample."""
        return 1 if self.problem.kind == "steady" else self.training.unroll + 1
