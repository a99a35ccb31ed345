"""A correction on a grid that is too small to learn a few runs by heart.

A coarse solver's error is mostly local: a multiple of the result's own slopes and curvatures.
"""

import torch
from torch import Tensor, nn

from ogas_hpc.surrogates.layers import coordinates, zeroed
from ogas_hpc.surrogates.layout import Layout

_REACHES = (1, 3, 8)
_WIDTH = 8
"""For each channel."""


class Stencil(nn.Module):
    """Weighs differences between nearby cells, by amounts that depend on value and place."""

    places: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.given, self.periodic = layout.dimensions, layout.periodic
        places = coordinates(layout.grid, layout.periodic)
        if layout.periodic:
            places = torch.cat([(2 * torch.pi * places).sin(), (2 * torch.pi * places).cos()])
        self.register_buffer("places", places if layout.periodic else 2 * places - 1, False)
        fields, width = layout.inputs - self.given, _WIDTH * layout.outputs
        here = len(places) + fields
        self.spread = nn.Linear(here + 2 * len(_REACHES) * len(layout.grid) * fields, width)
        self.gate = nn.Linear(here, width)
        self.head = zeroed(nn.Linear(width, layout.outputs))

    def forward(self, x: Tensor, _conditions: Tensor) -> Tensor:
        fields, differences = x[:, self.given :], []
        for axis in range(2, x.ndim):
            for reach in _REACHES:
                ahead, behind = (self._shifted(fields, axis, by) for by in (reach, -reach))
                differences += [ahead - behind, 2 * (ahead + behind - 2 * fields)]
        here = torch.cat([self.places.expand(x.shape[0], *self.places.shape), fields], 1)
        features = self.spread(torch.cat([here, *differences], 1).movedim(1, -1))
        gates = torch.sigmoid(2 * self.gate(here.movedim(1, -1)))
        return torch.movedim(self.head(features * gates), -1, 1)

    def _shifted(self, fields: Tensor, axis: int, by: int) -> Tensor:
        size = fields.shape[axis]
        cells = torch.arange(size, device=fields.device) + by
        return fields.index_select(
            axis, cells % size if self.periodic else cells.clamp(0, size - 1)
        )
