"""Point parallelism: a group of ranks trains on the same samples, each on its part of the points.

Every rank of a group finds the same loss, and counts the sample as its own. So the sum that DDP
takes of their gradients, over the sum of their counts, is what one rank would have found.
"""

from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from msgspec import structs
from torch import Tensor, nn

from ogas_hpc.buffer import BatchReader
from ogas_hpc.domain import Array, Batch, Drawn, Geometry, MeshKind
from ogas_hpc.surrogates.points import PointNetwork
from ogas_hpc.training.ranks import rank, ranks


class Group:
    """This rank and the neighbours with which it splits meshes. Making one is collective."""

    def __init__(self, size: int) -> None:
        self.size, self.count = size, ranks() // size
        self.index, self.place = divmod(rank(), size)
        self._first = self.index * size
        self._members = dist.new_subgroups(size)[0] if size > 1 else None  # type: ignore[no-untyped-call]

    def join(self, networks: nn.Module) -> None:
        """Make the networks' slices span the group."""
        for network in networks.modules():
            if self.size > 1 and isinstance(network, PointNetwork):
                network.across = self.mean

    def mean(self, values: Tensor) -> Tensor:
        """Over the group's ranks, and differentiable."""
        if self.size == 1:
            return values
        total: Tensor = _Total.apply(values, self._members)  # type: ignore[no-untyped-call]
        return total / self.size

    def told(self, values: Tensor) -> Tensor:
        """The first rank's values, in place."""
        dist.broadcast(values, self._first, self._members)
        return values

    def dealt(self, whole: Array | None, shape: tuple[int, ...]) -> Array:
        """This rank's part of the points of the first rank's array."""
        part, parts = torch.empty(shape), None
        if whole is not None:
            points = torch.unflatten(torch.from_numpy(whole), -1, (-1, self.size))
            parts = list(points.movedim(-1, 0).contiguous())
        dist.scatter(part, parts, self._first, self._members)
        return part.numpy()


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, members: Any) -> Tensor:
        context.members, total = members, values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=members)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Total.apply(gradient, context.members), None  # type: ignore[no-untyped-call]


class GroupReader:
    """Stands in for a `BatchReader`. The first rank draws, and deals the points out. Collective."""

    def __init__(self, reader: BatchReader, group: Group, kind: MeshKind) -> None:
        self._reader, self._group, self._kind = reader, group, kind
        self.passed_over = 0

    @property
    def blocked(self) -> bool:
        return self._reader.blocked

    def draw(self, count: int, out: Array, peek: bool = False) -> Batch | None:
        group, kind, points = self._group, self._kind, out.shape[-1]
        labels, whole = np.empty((count, 0)), None
        if not group.place:
            room = np.empty((count, *out.shape[1:-1], points * group.size), np.float32)
            self._reader.passed_over = self.passed_over
            if batch := self._reader.draw(count, room, peek):
                labels, whole = _packed(batch)
        if not count or not (width := int(group.told(torch.tensor(labels.shape[1])))):
            return None
        labels = group.told(torch.from_numpy(np.resize(labels, (count, width)))).numpy()
        counts, centres, units = np.split(labels, [2, 2 + kind.dimensions], axis=1)

        sizes = out[0].size // points, kind.dimensions, len(kind.features), len(kind.regions), 1, 1
        part = group.dealt(whole, (count, sum(sizes), points))
        windows, *mesh = np.split(part, np.cumsum(sizes)[:-1], axis=1)
        positions, features, regions, weights, nodes = mesh
        out[:count] = windows.reshape(out[:count].shape)
        geometry = Geometry(positions, features, regions > 0, weights[:, 0])
        drawn = Drawn(geometry, group.size * nodes[:, 0], centres)  # A part stands for its mesh.
        lengths, simulations = counts.T.astype(np.int64)
        return Batch(out[:count], lengths, simulations, units, drawn)


def _packed(batch: Batch) -> tuple[Array, Array]:
    """What is known of each sample, and of each of its points."""
    drawn = batch.drawn
    assert drawn
    arrays = batch.windows, *structs.astuple(drawn.geometry), drawn.nodes
    rows = [array.reshape(len(array), -1, array.shape[-1]) for array in arrays]
    labels = np.c_[batch.lengths, batch.simulations, drawn.centres, batch.units]
    return labels, np.concatenate(rows, axis=1, dtype=np.float32)
