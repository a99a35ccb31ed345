"""Ranks agree on every move, so that none waits in a collective that another skips."""

from typing import NamedTuple

import torch
import torch.distributed as dist

from ogas_hpc.training.ranks import ranks


class Vote(NamedTuple):
    """What one rank sees. Once agreed, each field says whether *any* rank does."""

    has_data: bool
    lacks_data: bool
    blocked: bool
    at_limit: bool
    expects_input: bool
    cannot_evaluate: bool
    stop: bool
    enough: bool = False

    def agreed(self) -> "Vote":
        if ranks() == 1:
            return self
        flags = torch.tensor(self, dtype=torch.uint8)  # On the CPU, so that no GPU is waited for.
        dist.all_reduce(flags, dist.ReduceOp.MAX)
        return Vote(*map(bool, flags.tolist()))

    @property
    def starving(self) -> bool:
        return not self.has_data or (self.lacks_data and self.expects_input)

    @property
    def step(self) -> bool:
        # Only training can make room in a full buffer, so that overrules pace and empty ranks.
        return self.has_data if self.blocked else not (self.at_limit or self.starving)
