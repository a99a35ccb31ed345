"""A network that turns and mirrors with its mesh, whatever its weights.

Each point holds scalars, (batch, points, width), and arrows, (batch, points, dimensions, vectors).
Arrows are only ever added up with scalar factors, and reach the scalars only as dot products.
The first arrow is the position, which arrives relative to the mesh's centre.
"""

import torch
from torch import Tensor, nn

from ogas_hpc.surrogates.layers import zeroed
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.points.layers import Context, Perceptron, normed
from ogas_hpc.surrogates.points.network import Average, PointNetwork
from ogas_hpc.surrogates.points.slices import Slicing, attention


class Equivariant(PointNetwork):
    def __init__(self, layout: Layout, width: int, blocks: int, vectors: int, slices: int) -> None:
        super().__init__()
        self.dimensions = layout.dimensions
        given = [range(self.dimensions), *layout.vector_inputs]
        self.arrows_in = [row for vector in given for row in vector]
        self.scalars_in = [row for row in range(layout.inputs) if row not in self.arrows_in]
        arrows_out = [row for vector in layout.vector_outputs for row in vector]
        made = [row for row in range(layout.outputs) if row not in arrows_out] + arrows_out
        self.order = [made.index(row) for row in range(layout.outputs)]
        self.outputs = [layout.outputs - len(arrows_out), vectors * len(layout.vector_outputs)]

        self.stem = nn.Linear(len(self.scalars_in) + len(given) ** 2, width)
        self.lift = nn.Linear(len(given), vectors, bias=False)
        self.context = Context(layout.conditions)
        self.exchanges = nn.ModuleList(_Exchange(width, vectors, slices) for _ in range(blocks))
        self.blocks = nn.ModuleList(Perceptron(layout.conditions, width) for _ in range(blocks + 1))
        self.head = zeroed(nn.Linear(width, sum(self.outputs)))

    def evaluate(self, x: Tensor, conditions: Tensor, average: Average) -> Tensor:
        arrows = torch.unflatten(_columns(x, self.arrows_in), -1, (-1, self.dimensions)).mT
        products = (arrows[..., None] * arrows[..., None, :]).sum(2).flatten(2)
        scalars = self.stem(torch.cat([_columns(x, self.scalars_in), products], -1))
        arrows, context = self.lift(arrows), self.context(2 * conditions - 1)
        for block, exchange in zip(self.blocks, self.exchanges, strict=False):
            scalars, arrows = exchange(block(scalars, context), arrows, average)

        outputs, factors = self.head(self.blocks[-1](scalars, context)).split(self.outputs, -1)
        if self.outputs[1]:
            factors = factors.unflatten(-1, (-1, 1, arrows.shape[-1]))
            outputs = torch.cat([outputs, (factors * arrows[:, :, None]).sum(-1).flatten(2)], -1)
        return _columns(outputs, self.order)


class _Exchange(nn.Module):
    def __init__(self, width: int, vectors: int, slices: int) -> None:
        super().__init__()
        self.slicing = Slicing(width, 1, slices)
        self.attend = nn.Linear(width + vectors, 3 * width)
        self.mix = nn.Linear(2 * vectors, 3 * vectors, bias=False)
        self.read = nn.Linear(vectors, width)
        self.gate = nn.Linear(width, vectors)

    def forward(self, scalars: Tensor, arrows: Tensor, average: Average) -> tuple[Tensor, Tensor]:
        features, shape = normed(scalars), arrows.shape[2:]
        shares = self.slicing(features, None)  # Noise would depend on how the mesh lies.
        pooled = average(shares, torch.cat([features, arrows.flatten(2)], -1))
        tokens, poles = torch.split(pooled, [features.shape[-1], shape.numel()], -1)
        lengths = torch.unflatten(poles, -1, shape).square().sum(2)
        queries, keys, values = self.attend(torch.cat([tokens, lengths], -1)).chunk(3, -1)
        heard = attention(queries, keys)
        scalars = torch.baddbmm(scalars, shares, values + heard @ values)
        nearby = torch.unflatten(shares @ (poles + heard @ poles), -1, shape)
        left, right, change = self.mix(torch.cat([arrows, nearby], -1)).chunk(3, -1)
        scalars = scalars + self.read((left * right).sum(2).asinh())
        return scalars, arrows + change * self.gate(normed(scalars)).tanh()[:, :, None]


def _columns(x: Tensor, columns: list[int]) -> Tensor:
    """By slices, as a list of indices would be copied to the GPU at each step."""
    return torch.cat([x[..., :0], *(x[..., column, None] for column in columns)], -1)
