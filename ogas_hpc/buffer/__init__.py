"""The buffer service: frames in shared memory, drawn as windows for training."""

from ogas_hpc.buffer.buffer import Buffer
from ogas_hpc.buffer.limits import check_buffer
from ogas_hpc.buffer.ranks import BatchReader, RankServer
from ogas_hpc.buffer.saving import shards_in_use

__all__ = ["BatchReader", "Buffer", "RankServer", "check_buffer", "shards_in_use"]
