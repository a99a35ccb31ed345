"""What all point networks share: points meet in weighted averages, and nowhere else."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor, nn

Average: TypeAlias = Callable[[Tensor, Tensor], Tensor]
"""From each point's shares in some slices, (batch, points, slices), and its values, (batch, points,
width), to each slice's mean values, (batch, slices, width)."""

Across: TypeAlias = Callable[[Tensor], Tensor]
"""The mean over the ranks that split a mesh's points between them."""

_EMPTY = 1e-5
"""A slice with a smaller share of the mesh fades to zero, rather than divide by nothing."""


def alone(values: Tensor) -> Tensor:
    return values


class PointNetwork(nn.Module):
    """Maps (batch, inputs, points) and (batch, conditions) to (batch, outputs, points).

    The averages are the network's summary of a mesh. Given those, each point is on its own.
    """

    def __init__(self) -> None:
        super().__init__()
        self.across: Across = alone

    def evaluate(self, x: Tensor, conditions: Tensor, average: Average) -> Tensor:
        """From (batch, points, inputs) to (batch, points, outputs)."""
        raise NotImplementedError

    def forward(self, x: Tensor, conditions: Tensor, nodes: Tensor) -> Tensor:
        """`nodes`, (batch, points), is each point's weight in the averages."""
        return self.evaluate(x.mT, conditions, self._averaging(nodes)).mT

    def summarise(self, x: Tensor, conditions: Tensor, nodes: Tensor) -> list[Tensor]:
        summary: list[Tensor] = []
        average = self._averaging(nodes)

        def noted(shares: Tensor, values: Tensor) -> Tensor:
            summary.append(average(shares, values))
            return summary[-1]

        self.evaluate(x.mT, conditions, noted)
        return summary

    def query(self, x: Tensor, conditions: Tensor, summary: Sequence[Tensor]) -> Tensor:
        averages = iter(summary)
        return self.evaluate(x.mT, conditions, lambda _shares, _values: next(averages)).mT

    def _averaging(self, nodes: Tensor) -> Average:
        def average(shares: Tensor, values: Tensor) -> Tensor:
            with torch.autocast(nodes.device.type, enabled=False):  # Sums over many points.
                weights = shares * nodes[..., None]
                whole = nodes.sum(1)[:, None, None]
                mass = weights.sum(1)[..., None] + _EMPTY * whole
                sums = torch.cat([weights.mT @ values.to(weights.dtype), mass], -1)
            if self.training:  # Each rank predicts on its own.
                sums = self.across(sums)
            # A row that pads a batch has no weight at all.
            return sums[..., :-1] / torch.where(sums[..., -1:] > 0, sums[..., -1:], 1)

        return average
