"""Moving between a grid and a coarser one, whose cells are patches. Edges are padded."""

import math

from torch import Tensor, nn
from torch.nn import functional

from ogas_hpc.surrogates.layers import Grid


def fold(x: Tensor, patch: Grid) -> Tensor:
    """Gather patches of cells: (batch, *grid, width) to (batch, *coarse, *patch, width)."""
    grid, axes = x.shape[1:-1], len(patch)
    short = [-n % p for n, p in zip(grid, patch, strict=True)]
    if any(short):
        x = functional.pad(x, [0, 0, *(side for n in reversed(short) for side in (0, n))])
    sizes = [size for n, p in zip(coarser(grid, patch), patch, strict=True) for size in (n, p)]
    x = x.reshape(x.shape[0], *sizes, x.shape[-1])
    return x.permute(0, *range(1, 2 * axes, 2), *range(2, 2 * axes + 1, 2), -1)


def unfold(x: Tensor, patch: Grid, grid: Grid) -> Tensor:
    """Invert `fold`, however its result's axes have been merged since."""
    coarse, axes = coarser(grid, patch), len(patch)
    x = x.reshape(x.shape[0], *coarse, *patch, -1)
    x = x.permute(0, *(at for axis in range(1, axes + 1) for at in (axis, axis + axes)), -1)
    x = x.reshape(x.shape[0], *(n * p for n, p in zip(coarse, patch, strict=True)), -1)
    return x if x.shape[1:-1] == grid else x[(slice(None), *map(slice, grid))]


def coarser(grid: Grid, patch: Grid) -> Grid:
    return tuple(-(-n // p) for n, p in zip(grid, patch, strict=True))


def patch_of(grid: Grid, size: int, least: int) -> Grid:
    """The largest patch, up to `size` a side, that leaves each axis `least` cells."""
    return tuple(max(1, min(size, 2 ** (n // least).bit_length() // 2)) for n in grid)


class Merge(nn.Linear):
    """Turns each patch of cells into one cell."""

    def __init__(self, inputs: int, outputs: int, patch: Grid) -> None:
        super().__init__(inputs * math.prod(patch), outputs)
        self.patch = patch

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(fold(input, self.patch).flatten(1 + len(self.patch)))


class Split(nn.Linear):
    """Turns each cell into a patch of cells of `grid`."""

    def __init__(self, inputs: int, outputs: int, patch: Grid, grid: Grid) -> None:
        super().__init__(inputs, outputs * math.prod(patch))
        self.patch, self.grid = patch, grid

    def forward(self, input: Tensor) -> Tensor:
        return unfold(super().forward(input), self.patch, self.grid)
