"""The `[surrogate]` and `[training]` tables."""

from ogas_hpc.config.base import Count, Reference, Settings


class SurrogateSettings(Settings):
    model: Reference = "unet"
    members: Count = 1


class TrainingSettings(Settings):
    batch: Count = 32
    """Samples in a step, over all ranks."""
    unroll: Count = 2
    """Predicted steps in the loss."""
