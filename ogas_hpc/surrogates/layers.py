"""What the built-in networks share. Their features are laid out as (batch, *grid, width)."""

import math
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

Grid = tuple[int, ...]
Layer = TypeVar("Layer", bound=nn.Module)

CONTEXT = 64
"""Width of the encoded conditions."""


def coordinates(grid: Grid, periodic: bool) -> Tensor:
    """(axes, *grid), from 0 to 1. A periodic axis stops one cell short of 1."""
    axes = [torch.arange(n) / (n if periodic else max(n - 1, 1)) for n in grid]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))


def zeroed(layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def fold(x: Tensor, patch: Grid) -> Tensor:
    """Gather patches of cells: (batch, *grid, width) to (batch, *coarse, *patch, width)."""
    grid, axes = x.shape[1:-1], len(patch)
    short = [-n % p for n, p in zip(grid, patch, strict=True)]
    if any(short):
        x = functional.pad(x, [0, 0, *(side for n in reversed(short) for side in (0, n))])
    sizes = [size for n, p in zip(coarser(grid, patch), patch, strict=True) for size in (n, p)]
    x = x.reshape(len(x), *sizes, x.shape[-1])
    return x.permute(0, *range(1, 2 * axes, 2), *range(2, 2 * axes + 1, 2), -1)


def unfold(x: Tensor, patch: Grid, grid: Grid) -> Tensor:
    """Invert `fold`, however its result's axes have been merged since."""
    coarse, axes = coarser(grid, patch), len(patch)
    x = x.reshape(len(x), *coarse, *patch, -1)
    x = x.permute(0, *(at for axis in range(1, axes + 1) for at in (axis, axis + axes)), -1)
    x = x.reshape(len(x), *(n * p for n, p in zip(coarse, patch, strict=True)), -1)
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


class Position(nn.Linear):
    """Tells each cell where it is: even on a periodic grid, a forcing may vary in space."""

    waves: Tensor

    def __init__(self, grid: Grid, periodic: bool, width: int) -> None:
        turn = 2 * math.pi if periodic else math.pi
        angles = torch.cat([turn * octave * coordinates(grid, periodic) for octave in (1, 2, 4)])
        waves = torch.cat([angles.sin(), angles.cos()]).movedim(0, -1).contiguous()
        super().__init__(waves.shape[-1], width, bias=False)
        self.register_buffer("waves", waves, persistent=False)
        zeroed(self)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(self.waves)


def context_encoder(conditions: int) -> nn.Module:
    if not conditions:
        return nn.Identity()
    return nn.Sequential(nn.Linear(conditions, CONTEXT), nn.SiLU(), nn.Linear(CONTEXT, CONTEXT))


class Film(nn.Module):
    """Scales and shifts features by the encoded conditions, if there are any."""

    def __init__(self, conditions: int, width: int) -> None:
        super().__init__()
        self.affine = zeroed(nn.Linear(CONTEXT, 2 * width)) if conditions else None

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        if self.affine is None:
            return x
        scale, shift = self.affine(context).view(len(x), *[1] * (x.ndim - 2), -1).chunk(2, -1)
        return torch.addcmul(shift, x, 1 + scale)


class Convolution(nn.Module):
    """Three cells wide. Past the edge of the grid lie zeros or, if it is periodic, the far side."""

    def __init__(self, inputs: int, outputs: int, grid: Grid, periodic: bool) -> None:
        super().__init__()
        self.periodic = periodic
        bound = (inputs * 3 ** len(grid)) ** -0.5
        weight = torch.empty(outputs, *[3] * len(grid), inputs).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        padding = [int(not self.periodic)] * (x.ndim - 2)
        if self.periodic:
            x = _Wrap.apply(x)  # type: ignore[no-untyped-call]
        weight = self.weight
        if x.ndim == 3:  # Only planes and volumes have kernels that keep the width last.
            x, weight, padding = x[:, None], weight[:, None], [0, *padding]
        convolve = functional.conv2d if x.ndim == 4 else functional.conv3d
        y = convolve(x.movedim(-1, 1), weight.movedim(-1, 1), self.bias, padding=padding)
        return y.movedim(1, -1).squeeze(1) if self.weight.ndim == 3 else y.movedim(1, -1)


class _Wrap(torch.autograd.Function):
    """Circular padding by one cell, in one copy each way. Torch's own makes several."""

    @staticmethod
    def forward(_context: Any, x: Tensor) -> Tensor:
        axes = range(1, x.ndim - 1)
        wide = x.new_empty(len(x), *(x.shape[axis] + 2 for axis in axes), x.shape[-1])
        wide[(slice(None), *(slice(1, -1) for _ in axes))] = x
        for axis in axes:
            wide.select(axis, 0).copy_(wide.select(axis, -2))
            wide.select(axis, -1).copy_(wide.select(axis, 1))
        return wide

    @staticmethod
    def backward(_context: Any, gradient: Tensor) -> Tensor:
        # In place, since only the convolution that made this gradient has seen it.
        for axis in range(1, gradient.ndim - 1):
            gradient.select(axis, 1).add_(gradient.select(axis, -1))
            gradient.select(axis, -2).add_(gradient.select(axis, 0))
            gradient = gradient.narrow(axis, 1, gradient.shape[axis] - 2)
        return gradient
