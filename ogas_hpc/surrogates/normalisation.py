"""The one transform between a solver's units and a network's."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ogas_hpc.domain import Batch, Shape
from ogas_hpc.surrogates.points.network import Across, alone

QUIET = 0.05
"""A standardised target with a smaller RMS counts as this large, so that errors stay finite."""


def mean_square(frames: Tensor, axes: int, shares: Tensor | None = None) -> Tensor:
    """Over the last `axes` axes, those of one frame. `shares` weight a mesh's points."""
    squares = frames.square() if shares is None else frames.square() * shares
    return squares.flatten(-axes).mean(-1)


def relative_error(
    prediction: Tensor,
    target: Tensor,
    axes: int,
    shares: Tensor | None = None,
    across: Across = alone,
) -> Tensor:
    """The normalised RMSE of standardised frames."""
    error, size = (across(mean_square(x, axes, shares)) for x in (prediction - target, target))
    # The root's slope is infinite at zero, which a perfect prediction reaches.
    return (error / size.clamp(min=QUIET**2)).clamp(min=1e-24).sqrt()


class Normalisation(nn.Module):
    mean: Tensor
    scale: Tensor
    increment: Tensor
    """The RMS change in one frame, standardised."""
    still: Tensor
    """Channels that never changed in the frames that were fitted."""
    fitted: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        per_channel = (shape[0], *[1] * max(1, len(shape) - 1))
        self.register_buffer("mean", torch.zeros(per_channel))
        self.register_buffer("scale", torch.ones(per_channel))
        self.register_buffer("increment", torch.ones(per_channel))
        self.register_buffer("still", torch.zeros(per_channel, dtype=torch.bool))
        self.register_buffer("fitted", torch.tensor(False))

    def forward(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) / self.scale

    def undo(self, predicted: Tensor, start: Tensor, standardised: Tensor | None = None) -> Tensor:
        """Back to the solver's units, as a change from `start`, which is spared any rounding."""
        change = predicted - (self(start) if standardised is None else standardised)
        return torch.addcmul(start, change, self.scale)

    def fit(self, batches: Sequence[Batch], total: Callable[[Tensor], Tensor]) -> None:
        """`total` adds up a tensor over all ranks."""
        windows = [
            torch.tensor(window[:length]).flatten(2)
            for batch in batches
            for window, length in zip(batch.windows, batch.lengths, strict=True)
        ]

        def average(measure: Callable[[Tensor], Tensor]) -> Tensor:
            sums = torch.zeros(2, len(self.mean), dtype=torch.float64)
            for window in windows:
                values = measure(window.double())
                sums[0] += values.mean(2).sum(0)
                sums[1] += len(values)
            sums = total(sums)
            return sums[0] / sums[1].clamp(min=1)

        if not average(torch.ones_like).any():
            return
        # Two passes, since a large offset would swallow the variance in one.
        mean = average(lambda frames: frames).float().double()
        deviation = average(lambda frames: (frames - mean[:, None]).square()).sqrt()
        change = average(lambda frames: frames.diff(dim=0).square()).sqrt()
        scale = torch.where(deviation > 0, deviation, torch.where(mean != 0, mean.abs(), 1))
        scale = scale.clamp(min=torch.finfo(torch.float32).tiny)
        self.mean.view(-1).copy_(mean)
        self.scale.view(-1).copy_(scale)
        # A still channel may yet move in later simulations, and must then be able to learn.
        self.increment.view(-1).copy_(torch.where(change > 0, change / scale, 0.1))
        self.still.view(-1).copy_(change == 0)
        self.fitted.fill_(True)
