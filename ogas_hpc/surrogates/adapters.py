"""Point networks on grids, and users' plain networks on meshes."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from ogas_hpc.surrogates.layers import coordinates
from ogas_hpc.surrogates.layout import Layout


class OnGrid(nn.Module):
    """Shows a point network a grid's cells as points."""

    positions: Tensor

    def __init__(self, layout: Layout, make: Callable[[Layout], nn.Module]) -> None:
        super().__init__()
        self.given = layout.dimensions
        places = coordinates(layout.grid, layout.periodic).flatten(1)
        self.register_buffer("positions", (places - 0.5) * 12**0.5, persistent=False)
        inputs = len(places) + layout.inputs - self.given
        self.network = make(replace(layout, inputs=inputs, grid=(), dimensions=len(places)))

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        positions = self.positions.expand(x.shape[0], -1, -1)
        points = torch.cat([positions, x[:, self.given :].flatten(2)], 1)
        output: Tensor = self.network(points, conditions, torch.ones_like(points[:, 0]))
        return output.unflatten(2, x.shape[2:])  # type: ignore[no-untyped-call, no-any-return]


class WholeMesh(nn.Module):
    """A user's network may mix its points in any way, so it never gets a mesh in chunks."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor, conditions: Tensor, _nodes: Tensor) -> Tensor:
        output: Tensor = self.network(x, conditions)
        return output
