"""Running a point network on drawn points, or on a whole mesh in chunks."""

import torch
from torch import Tensor, nn

from ogas_hpc.surrogates.adapters import WholeMesh
from ogas_hpc.surrogates.cloud import Cloud, Placement, spread_out
from ogas_hpc.surrogates.points import PointNetwork

SUPPORT = 2**15
"""The most points that stand for a whole mesh in its summary."""


class OnMesh(nn.Module):
    def __init__(self, placement: Placement, reads_mesh: bool) -> None:
        super().__init__()
        self.placement, self.reads_mesh = placement, reads_mesh
        self.chunk: int | None = None
        """Points that a prediction works on at once. By default, what suits the device."""
        self.traced = False
        """Whether it is being exported. A trace cannot loop over a size that it does not know."""

    def forward(
        self, network: PointNetwork, state: Tensor | None, conditions: Tensor, cloud: Cloud
    ) -> Tensor:
        cloud = self.placement.located(cloud)

        def inputs(points: Tensor | slice) -> Tensor:
            x = self.placement(cloud.at(points)).expand(conditions.shape[0], -1, -1)
            return x if state is None else torch.cat([x, state[..., points]], 1)

        everywhere, nodes = slice(None), cloud.nodes.expand(conditions.shape[0], -1)
        if isinstance(network, WholeMesh) or (self.reads_mesh and self._is_one_piece(nodes)):
            whole: Tensor = network(inputs(everywhere), conditions, nodes)
            return whole
        if self.reads_mesh:
            # Any points after the last that counts are only queries.
            size = nodes.shape[1] if self.traced else int(nodes[0].count_nonzero())
            count = torch.sym_min(size, SUPPORT)  # type: ignore[no-untyped-call]
            support = spread_out(size, count).to(nodes.device)
            summary = network.summarise(inputs(support), conditions, nodes[:, support])
        else:
            anchors = self.placement.anchors.expand(conditions.shape[0], -1, -1)
            summary = network.summarise(anchors, conditions, torch.ones_like(anchors[:, 0]))
        if self.training or self.traced:
            return network.query(inputs(everywhere), conditions, summary)
        chunk = self.chunk or (2**19 if nodes.is_cuda else 2**13)
        chunks = (slice(first, first + chunk) for first in range(0, nodes.shape[1], chunk))
        return torch.cat([network.query(inputs(at), conditions, summary) for at in chunks], -1)

    def _is_one_piece(self, nodes: Tensor) -> bool:
        """Then one pass gives both the summary and the result."""
        if self.training or self.traced:
            return self.training
        return nodes.shape[1] <= min(SUPPORT, self.chunk or SUPPORT)
