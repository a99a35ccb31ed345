"""The `[buffer]` table."""

from typing import Literal

from pydantic import ByteSize

from ogas_hpc.config.base import Count, Settings, Size


class BufferSettings(Settings):
    policy: Literal["reservoir", "fifo", "firo"] = "reservoir"
    """`reservoir` replays samples; `fifo` and `firo` use each once, in order or at random."""
    size: Size = ByteSize(2**30)
    """Memory for frames on each trainer node. It is taken only as frames arrive."""
    slack: Count | None = None
    """Simulations by which solvers may run ahead of training. By default, 5 % of the budget."""
    watermark: Count | None = None
    """Samples to wait for before the first step, over all nodes. By default, four batches."""
