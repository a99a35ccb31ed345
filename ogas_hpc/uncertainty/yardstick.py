"""The shape of a band. Calibration finds the one factor that makes it hold.

Any shape gives a valid band, provided that it was chosen without the calibration runs.
"""

from typing import NamedTuple

import torch
from torch import Tensor

CONSTANT = (1.0, 0.0, 0.0)
MIXES = [
    (floor, 1 - local, local) for floor in (0.03, 0.15, 0.5, 2.0) for local in (0, 0.25, 0.5, 1)
]


class Yardstick(NamedTuple):
    """Frames are (..., channels, cells), in the solver's units."""

    error: Tensor
    """([time,] channels, 1): a channel's usual worst error. So none is swamped by another."""
    deviation: Tensor
    """The same of its predicted deviation's RMS."""
    mix: tuple[float, ...] = CONSTANT
    """The weights of a floor, of the deviation's RMS, and of the deviation at each cell.

    A few members agree by chance at some cells, so the last alone would be a poor guide.
    """

    def __call__(self, deviation: Tensor) -> Tensor:
        floor, overall, local = self.mix
        if not (overall or local):
            return (floor * self.error).expand_as(deviation)
        relative = deviation / self.deviation
        return self.error * (floor + overall * rms(relative) + local * relative)

    def overall(self, deviation: Tensor) -> Tensor:
        """How uncertain each whole frame is, as a pure number."""
        return (self(deviation) / self.error).mean((-2, -1))

    def scores(self, error: Tensor, deviation: Tensor) -> Tensor:
        """Each frame's worst error, in units of this. One that is not finite is infinite."""
        return (error / self(deviation)).amax((-2, -1)).nan_to_num(torch.inf, torch.inf)


def rms(frames: Tensor) -> Tensor:
    # In float64, since the solver's units may be so small that their squares vanish.
    return frames.double().square().mean(-1, keepdim=True).sqrt().to(frames.dtype)
