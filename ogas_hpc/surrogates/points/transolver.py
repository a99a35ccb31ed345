"""Transolver (Wu et al., 2024): points pool into a few slice tokens, which attend to each other."""

import torch
from torch import Tensor, nn

from ogas_hpc.surrogates.layers import zeroed
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.points.layers import Context, Perceptron, Stem, normed
from ogas_hpc.surrogates.points.network import Average, PointNetwork
from ogas_hpc.surrogates.points.slices import Slicing, attention, tickets_of


class Transolver(PointNetwork):
    def __init__(self, layout: Layout, width: int, blocks: int, heads: int, slices: int) -> None:
        super().__init__()
        self.stem = Stem(layout, width)
        self.context = Context(layout.conditions)
        self.layers = nn.ModuleList(
            _Layer(layout.conditions, width, heads, slices) for _ in range(blocks)
        )
        self.head = zeroed(nn.Linear(width, layout.outputs))

    def evaluate(self, x: Tensor, conditions: Tensor, average: Average) -> Tensor:
        positions = x[..., : self.stem.dimensions]
        tickets = tickets_of(positions, conditions) if self.training else None
        conditions = 2 * conditions - 1
        x, context = self.stem(x, conditions), self.context(conditions)
        for layer in self.layers:
            x = layer(x, context, average, tickets)
        return self.head.forward(x)


class _Layer(nn.Module):
    def __init__(self, conditions: int, width: int, heads: int, slices: int) -> None:
        super().__init__()
        self.slicing = Slicing(width, heads, slices)
        # Linear maps commute with averages, so these act on the few tokens, not on the points.
        inner = max(width // heads, 16)
        self.attend = nn.Linear(width, 3 * inner)
        self.out = nn.Linear(inner, heads * width, bias=False)
        self.perceptron = Perceptron(conditions, width)

    def forward(
        self, x: Tensor, context: Tensor, average: Average, tickets: Tensor | None
    ) -> Tensor:
        features, heads = normed(x), self.slicing.heads
        shares = self.slicing(features, tickets)
        tokens = torch.unflatten(average(shares, features), 1, (heads, -1))
        queries, keys, values = self.attend(tokens).chunk(3, -1)
        out = torch.unflatten(self.out.weight, 0, (heads, -1)).mT
        tokens = ((values + attention(queries, keys) @ values) @ out).flatten(1, 2)
        mixed: Tensor = self.perceptron(torch.baddbmm(x, shares, tokens), context)
        return mixed
