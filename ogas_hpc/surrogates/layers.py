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


class Film(nn.Module):
    """Scales and shifts features by the encoded conditions, if there are any."""

    def __init__(self, conditions: int, width: int) -> None:
        super().__init__()
        self.affine = zeroed(nn.Linear(CONTEXT, 2 * width)) if conditions else None

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        if self.affine is None:
            return x
        scale, shift = self.affine(context).view(x.shape[0], *[1] * (x.ndim - 2), -1).chunk(2, -1)
        return torch.addcmul(shift, x, 1 + scale)


class Convolution(nn.Module):
    """Three cells wide. Past the edge of the grid lie zeros or, if it is periodic, the far side."""

    def __init__(
        self, inputs: int, outputs: int, axes: int, periodic: bool, groups: int = 1
    ) -> None:
        super().__init__()
        self.periodic, self.groups = periodic, groups
        weight = torch.empty(outputs, *[3] * axes, inputs // groups)
        self.weight = nn.Parameter(weight.uniform_(-1, 1) * math.sqrt(6 / weight[0].numel()))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        weight: Tensor = self.weight
        line, padding = x.ndim == 3, [int(not self.periodic)] * (x.ndim - 2)
        if self.periodic:
            x = _Wrap.apply(x)  # type: ignore[no-untyped-call]
        if line:  # Only planes and volumes have kernels that keep the width last.
            x, weight, padding = x[:, None], weight[:, None], [0, *padding]
        convolve = functional.conv2d if x.ndim == 4 else functional.conv3d
        x, weight = x.movedim(-1, 1), weight.movedim(-1, 1)
        x = convolve(x, weight, self.bias, padding=padding, groups=self.groups).movedim(1, -1)
        return x.squeeze(1) if line else x


class _Wrap(torch.autograd.Function):
    """Circular padding by one cell, in one copy each way. Torch's own makes several."""

    @staticmethod
    def forward(_context: Any, x: Tensor) -> Tensor:
        axes = range(1, x.ndim - 1)
        wide = x.new_empty(x.shape[0], *(x.shape[axis] + 2 for axis in axes), x.shape[-1])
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
