"""A UNet for lines, planes and volumes of any size."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from ogas_hpc.surrogates import layers
from ogas_hpc.surrogates.layers import Convolution, Film, Grid, Merge, Position, Split
from ogas_hpc.surrogates.layout import Layout


class UNet(nn.Module):
    """Has no normalisation layers, which would hide a field's amplitude from it."""

    def __init__(
        self,
        layout: Layout,
        width: int,
        growth: Sequence[int],
        blocks: int,
        bottom: int,
        patch: int,
    ) -> None:
        super().__init__()
        cells = layers.patch_of(layout.grid, patch, least=16)
        grid = layers.coarser(layout.grid, cells)
        self.context = layers.context_encoder(layout.conditions)
        self.stem = Merge(layout.inputs, width, cells)
        self.position = Position(grid, layout.periodic, width)
        self.levels = Level(layout, grid, [width * factor for factor in growth], blocks, bottom)
        self.head = layers.zeroed(Split(width, layout.outputs, cells, layout.grid))

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        x = self.position(self.stem(x.movedim(1, -1)))
        x = self.head(self.levels(x, self.context(conditions - 0.5)))
        return x.movedim(-1, 1)


class Level(nn.Module):
    """One resolution, around all the coarser ones."""

    def __init__(
        self, layout: Layout, grid: Grid, widths: Sequence[int], blocks: int, bottom: int
    ) -> None:
        super().__init__()
        width, *deeper = widths
        patch = layers.patch_of(grid, 2, least=4)
        self.inner = None
        if deeper and max(patch) > 1:
            self.down = Merge(width, deeper[0], patch)
            self.inner = Level(layout, layers.coarser(grid, patch), deeper, blocks, bottom)
            self.up = Split(deeper[0], width, patch, grid)
        counts = (blocks, blocks) if self.inner else (bottom, 0)
        self.before, self.after = (
            nn.ModuleList(Block(layout, grid, width) for _ in range(count)) for count in counts
        )

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        for block in self.before:
            x = block(x, context)
        if self.inner:
            x = x + self.up(self.inner(self.down(x), context))
        for block in self.after:
            x = block(x, context)
        return x


class Block(nn.Module):
    def __init__(self, layout: Layout, grid: Grid, width: int) -> None:
        super().__init__()
        self.first = Convolution(width, 2 * width, grid, layout.periodic)
        self.film = Film(layout.conditions, width)
        self.second = nn.Linear(width, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        value, gate = self.first(self.film(x, context)).chunk(2, -1)
        # A product of features, as in the advection and reaction terms of most equations.
        x = x + self.second(value * functional.silu(gate))
        return x
