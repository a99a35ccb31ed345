"""Collectives that also work when there is only one process."""

import torch
import torch.distributed as dist
from torch import Tensor


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def ranks() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def total(values: Tensor) -> Tensor:
    """Add up over all ranks, in place."""
    if ranks() > 1:
        dist.all_reduce(values)
    return values


def joined(values: Tensor) -> Tensor:
    """Every rank's rows, in rank order."""
    counts = torch.zeros(ranks(), dtype=torch.int64)
    counts[rank()] = len(values)
    first = int(total(counts)[: rank()].sum())
    rows = values.new_zeros(int(counts.sum()), *values.shape[1:])
    rows[first : first + len(values)] = values
    return total(rows) if len(rows) else rows
