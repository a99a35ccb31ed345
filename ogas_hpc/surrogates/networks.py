"""The parts that every built-in network has around its own blocks."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ogas_hpc.surrogates.layers import CONTEXT, Grid, Position, zeroed
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.patches import Merge, Split, coarser, patch_of


class Network(nn.Module):
    """Encodes patches of cells and the conditions for a body, and decodes its result.

    It starts as zero, so an untrained surrogate predicts no change.
    """

    def __init__(
        self, layout: Layout, width: int, patch: int, body: Callable[[Grid], nn.Module]
    ) -> None:
        super().__init__()
        cells = patch_of(layout.grid, patch, least=16)
        grid = coarser(layout.grid, cells)
        self.stem = Merge(layout.inputs, width, cells)
        self.position = Position(grid, layout.periodic, width)
        self.context = nn.Sequential()
        if layout.conditions:
            self.context.extend(
                [nn.Linear(layout.conditions, CONTEXT), nn.SiLU(), nn.Linear(CONTEXT, CONTEXT)]
            )
        self.body = body(grid)
        self.head = zeroed(Split(width, layout.outputs, cells, layout.grid))

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        x = self.position(self.stem(x.movedim(1, -1)))
        x = self.body(x, self.context(2 * conditions - 1))
        return torch.movedim(self.head(x), -1, 1)


class Block(nn.Module):
    """Maps features and the encoded conditions to like features. The unit that gets compiled."""


class Chain(nn.ModuleList):
    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        for block in self:
            x = block(x, context)
        return x


class Level(nn.Module):
    """One resolution of a U, around all the coarser ones. Axes that get short stop shrinking."""

    def __init__(
        self, grid: Grid, widths: Sequence[int], stage: Callable[[str, Grid, int], Chain]
    ) -> None:
        super().__init__()
        width, *deeper = widths
        patch = patch_of(grid, 2, least=4)
        self.bottom = None if deeper and max(patch) > 1 else stage("bottom", grid, width)
        if self.bottom is None:
            self.before = stage("side", grid, width)
            self.down = Merge(width, deeper[0], patch)
            self.inner = Level(coarser(grid, patch), deeper, stage)
            self.up = Split(deeper[0], width, patch, grid)
            self.skip = stage("skip", grid, width)
            self.after = stage("side", grid, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        if self.bottom is not None:
            return self.bottom.forward(x, context)
        x = self.before(x, context)
        x = self.skip(x, context) + self.up(self.inner(self.down(x), context))
        return self.after.forward(x, context)
