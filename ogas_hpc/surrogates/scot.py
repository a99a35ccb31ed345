"""scOT: a U-shaped Swin V2 transformer, with ConvNeXt blocks on its skip connections."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ogas_hpc.surrogates.layers import Convolution, Film, Grid
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.networks import Block, Chain, Level, Network
from ogas_hpc.surrogates.patches import fold, unfold
from ogas_hpc.uncertainty.dropout import Dropout


def scot(
    layout: Layout,
    width: int,
    stages: int,
    depth: int,
    heads: int,
    skips: int,
    window: Sequence[int],
    patch: int,
) -> Network:
    """`window` is a window's side on a line, on a plane and in a volume."""

    def stage(place: str, grid: Grid, features: int) -> Chain:
        if place == "skip":
            return Chain(ConvNeXtBlock(layout, features) for _ in range(skips))
        side, count = window[len(grid) - 1], math.gcd(heads * features // width, features)
        return Chain(
            SwinBlock(
                layout, Windows(grid, side, number % 2 == 1, layout.periodic), features, count
            )
            for number in range(2 * depth if place == "bottom" else depth)
        )

    widths = [width * 2**level for level in range(stages)]
    return Network(layout, width, patch, lambda grid: Level(grid, widths, stage))


class Windows(nn.Module):
    """Cuts a grid into windows, and knows which of their cells may see each other."""

    mask: Tensor
    offsets: Tensor

    def __init__(self, grid: Grid, side: int, shifted: bool, periodic: bool) -> None:
        super().__init__()
        self.grid, self.sides = grid, tuple(min(side, cells) for cells in grid)
        self.shifts = [side // 2 if shifted and cells > side else 0 for cells in grid]
        self.axes = list(range(1, len(grid) + 1))
        # Cells count from 1, so that padding shows as 0.
        places = self(
            torch.stack(torch.meshgrid(*map(torch.arange, grid), indexing="ij"), -1)[None] + 1
        )[0]
        gaps = places[:, :, None] - places[:, None]
        hidden = (places[:, None, :, 0] == 0).expand(gaps.shape[:-1])
        if not periodic:
            hidden = hidden | (gaps.abs() >= side).any(-1)  # The shift brought them round the edge.
        self.register_buffer("mask", -1e4 * hidden[:, None], persistent=False)
        within = torch.cartesian_prod(*map(torch.arange, self.sides)).view(-1, len(grid))
        offsets = within[:, None] - within
        if periodic:
            cells = torch.tensor(grid)
            offsets = (offsets + cells // 2) % cells - cells // 2
        self.register_buffer("offsets", offsets.sign() * offsets.abs().log1p(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, *grid, width) to (batch, window, cell, width)."""
        x = fold(x.roll(self.shifts, self.axes) if any(self.shifts) else x, self.sides)
        return x.reshape(x.shape[0], -1, math.prod(self.sides), x.shape[-1])

    def inverse(self, x: Tensor) -> Tensor:
        x = unfold(x, self.sides, self.grid)
        return x.roll([-shift for shift in self.shifts], self.axes) if any(self.shifts) else x


class Norm(nn.Module):
    """A layer norm that follows the conditions. It starts small, as it ends a residual branch."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.norm, self.film = nn.LayerNorm(width), Film(layout.conditions, width)
        nn.init.constant_(self.norm.weight, 0.05)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return self.film.forward(self.norm(x), context)


class SwinBlock(Block):
    def __init__(self, layout: Layout, windows: Windows, width: int, heads: int) -> None:
        super().__init__()
        self.windows, self.heads = windows, heads
        self.project = nn.Linear(width, 3 * width)
        self.sharpness = nn.Parameter(torch.full((heads, 1, 1), math.log(10)))
        self.bias = _perceptron(len(layout.grid), 64, heads)
        self.merge = nn.Linear(width, width)
        self.perceptron = _perceptron(width, 4 * width, width)
        self.drop = Dropout(width)
        self.first_norm, self.second_norm = Norm(layout, width), Norm(layout, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        attended = self.windows.inverse(self._attend(self.windows(x)))
        x = x + self.first_norm.forward(attended, context)
        return x + self.second_norm.forward(self.perceptron(self.drop(x)), context)

    def _attend(self, x: Tensor) -> Tensor:
        """Cosine attention, with a bias that is a learned function of the offset."""
        projected = self.project(x).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(3, 0, 1, 4, 2, 5)
        query = functional.normalize(query, dim=-1) * self.sharpness.clamp(max=math.log(100)).exp()
        key = functional.normalize(key, dim=-1)
        bias = 16 * self.bias(self.windows.offsets).movedim(-1, 0).sigmoid() + self.windows.mask
        weights = (query @ key.mT + bias).softmax(-1)
        return self.merge.forward((weights @ value).transpose(2, 3).flatten(-2))


class ConvNeXtBlock(Block):
    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.spread = Convolution(width, width, len(layout.grid), layout.periodic, groups=width)
        self.perceptron, self.norm = _perceptron(width, 4 * width, width), Norm(layout, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        change: Tensor = self.norm(self.perceptron(self.spread(x)), context)
        return x + change


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
