"""The `[mesh]` table."""

from typing import Literal

from ogas_hpc.config.base import Count, Settings


class MeshSettings(Settings):
    points: Count = 1024
    """Points drawn from a run for one training sample."""
    measure: Literal["volume", "node"] = "volume"
    """What losses and errors average over: the frames' weights, or every point alike."""
