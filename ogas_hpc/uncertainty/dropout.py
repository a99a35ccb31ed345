"""Monte Carlo dropout whose predictions can be repeated.

Whole features are dropped, the same at every cell or point. Training draws new masks, and
prediction goes through a few that are saved with the weights. So a prediction depends neither on
a seed nor on how it is split into batches and chunks.
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from ogas_hpc.domain import CampaignError

PASSES = 8


class Dropout(nn.Module):
    """Does nothing unless `surrogate.dropout` is set. The batch is the first axis."""

    masks: Tensor

    def __init__(self, width: int, axis: int = -1) -> None:
        super().__init__()
        self.width, self.axis, self.rate, self.turn = width, axis, 0.0, 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.rate:
            return x
        if self.training:
            masks = (torch.rand(len(x), self.width, device=x.device) >= self.rate) / (1 - self.rate)
        else:
            masks = self.masks[self.turn, None]
        shape = [len(masks), *[1] * (x.ndim - 1)]
        shape[self.axis] = self.width
        return x * masks.view(shape).to(x.dtype)


def switch_on(network: nn.Module, rate: float) -> None:
    if not (layers := _layers(network)):
        raise CampaignError(
            "the model has no layer that drops features",
            "put ogas_hpc.uncertainty.dropout.Dropout(width, axis) into it, or leave the key out",
            key="surrogate.dropout",
        )
    for layer in layers:
        kept = torch.rand(PASSES, layer.width) >= rate
        kept = (kept | ~kept.any(0)).float()
        layer.rate = rate
        # Each feature's masks average to 1, so that so few passes do not bias the mean.
        layer.register_buffer("masks", kept / kept.mean(0))


def in_turn(networks: Iterable[nn.Module], passes: int) -> Iterator[nn.Module]:
    """Yield each network `passes` times. Until the next, it wears that pass's masks."""
    for network in networks:
        layers = _layers(network) if passes > 1 else []
        for turn in range(passes):
            for layer in layers:
                layer.turn = turn
            yield network


def _layers(network: nn.Module) -> list[Dropout]:
    return [module for module in network.modules() if isinstance(module, Dropout)]
