"""Meshes as torch sees them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ogas_hpc.domain import Array, Drawn, Geometry, MeshKind
from ogas_hpc.physics.symmetry import centred
from ogas_hpc.surrogates.points.network import Across, alone

ANCHORS = 256
_FITTED = 4096
"""Points of each batch that the standardisation is fitted to."""


class Cloud(NamedTuple):
    """A batch of meshes, or of points drawn from them, in the solver's units.

    The fields are those of `Geometry` and `Drawn`. A batch of one serves any number of states.
    """

    positions: Tensor
    features: Tensor
    regions: Tensor
    weights: Tensor
    nodes: Tensor

    @classmethod
    def of(cls, mesh: Geometry, device: torch.device) -> "Cloud":
        parts = [torch.from_numpy(np.array(part[..., :]))[None].to(device) for part in _parts(mesh)]
        return cls._make([*parts, parts[-1].new_ones(()).expand_as(parts[-1])])

    @staticmethod
    def arrays(drawn: Drawn) -> list[Array]:
        return [*_parts(drawn.geometry), drawn.nodes]

    @staticmethod
    def shapes(kind: MeshKind, batch: int, points: int) -> list[tuple[int, ...]]:
        rows = kind.dimensions, len(kind.features), len(kind.regions)
        return [*((batch, count, points) for count in rows), (batch, points), (batch, points)]

    def at(self, points: Tensor | slice) -> "Cloud":
        return Cloud(*(part[..., points] for part in self))

    def shares(self, measure: str, across: Across = alone) -> Tensor:
        """(batch, 1, points): each point's weight in an average over its mesh. Their mean is 1."""
        weights = self.nodes * self.weights if measure == "volume" else self.nodes
        return (weights / across(weights.mean(-1, keepdim=True)).clamp(min=1e-38))[:, None]


class Placement(nn.Module):
    """Standardises positions and features. All axes share one scale, so that shapes keep theirs."""

    mean: Tensor
    scale: Tensor
    used: Tensor
    anchors: Tensor
    """Inputs at points of the first meshes, for a network that does not read the mesh at hand."""
    fewest: Tensor
    """Points in the smallest of the first meshes."""
    weighted: Tensor
    """Whether the solver gives weights."""

    def __init__(self, kind: MeshKind, features: Sequence[str], relative: bool = False) -> None:
        super().__init__()
        self.relative = relative
        self.dimensions, rows = kind.dimensions, kind.dimensions + len(features)
        used = torch.tensor([kind.features.index(name) for name in features], dtype=torch.int64)
        self.register_buffer("used", used, persistent=False)
        self.register_buffer("mean", torch.zeros(rows, 1))
        self.register_buffer("scale", torch.ones(rows, 1))
        self.register_buffer("anchors", torch.zeros(1, rows, ANCHORS))
        self.register_buffer("fewest", torch.zeros(()))
        self.register_buffer("weighted", torch.tensor(False))

    def located(self, cloud: Cloud) -> Cloud:
        """Where only relative positions matter, move a whole mesh to the origin."""
        if self.training or not self.relative:
            return cloud
        return cloud._replace(positions=centred(cloud.positions, cloud.nodes))

    def arrays(self, drawn: Drawn) -> list[Array]:
        """The same for a batch, whose drawn points alone would not say where the centre is."""
        positions, *others = Cloud.arrays(drawn)
        if self.relative and drawn.centres is not None:
            positions = (positions - drawn.centres[..., None]).astype(np.float32)
        return [positions, *others]

    def forward(self, cloud: Cloud) -> Tensor:
        return (self._raw(cloud) - self.mean) / self.scale

    def fit(self, drawn: Sequence[Drawn], joined: Callable[[Tensor], Tensor]) -> None:
        """`joined` gives all ranks' rows of a tensor."""
        clouds = [Cloud(*map(torch.tensor, self.arrays(each))) for each in drawn]
        rows = [self._raw(cloud).transpose(1, 2).flatten(0, 1) for cloud in clouds]
        few = [each[spread_out(len(each), _FITTED)] for each in rows]
        points = joined(torch.cat([self.mean.T[:0].cpu(), *few])).T.double()
        if not points.numel():
            return
        variance = points.var(1, keepdim=True)
        variance[: self.dimensions] = variance[: self.dimensions].mean()
        self.mean.copy_(points.mean(1, keepdim=True))
        self.scale.copy_(torch.where(variance > 0, variance.sqrt(), 1))
        anchors = points[:, spread_out(points.shape[1], ANCHORS)].to(self.mean)
        self.anchors.copy_((anchors - self.mean) / self.scale)
        sizes = torch.tensor([float(cloud.nodes.sum(1).min()) for cloud in clouds])
        self.fewest.copy_(joined(sizes).min())
        weighted = torch.tensor([float((cloud.weights != 1).any()) for cloud in clouds])
        self.weighted.copy_(joined(weighted).any())

    def _raw(self, cloud: Cloud) -> Tensor:
        used = self.used.to(cloud.features.device)
        return torch.cat([cloud.positions, cloud.features.index_select(1, used)], 1)


def spread_out(size: int, count: int) -> Tensor:
    """An index from each of `count` equal stretches of `size`: all of them, if they are as many.

    Golden-ratio steps place it in its stretch, since they fit no mesh's numbering.
    """
    stretches = torch.arange(count, dtype=torch.float64)
    return ((stretches + stretches * 0.6180339887498949 % 1 * 0.998 + 0.001) * size / count).long()


def _parts(mesh: Geometry) -> list[Array]:
    return [mesh.positions, mesh.features, mesh.regions, mesh.weights]
