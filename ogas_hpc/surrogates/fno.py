"""A Fourier neural operator."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ogas_hpc.surrogates.layers import Film, Grid
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.networks import Block, Chain, Network
from ogas_hpc.uncertainty.dropout import Dropout


def fno(layout: Layout, width: int, modes: Sequence[int], blocks: int, patch: int) -> Network:
    """`modes` are those kept along each axis of a line, of a plane and of a volume."""

    def body(grid: Grid) -> Chain:
        transform = Transform(grid, modes[len(grid) - 1], layout.periodic)
        return Chain(SpectralBlock(layout, transform, width) for _ in range(blocks))

    return Network(layout, width, patch, body)


class SpectralBlock(Block):
    def __init__(self, layout: Layout, transform: "Transform", width: int) -> None:
        super().__init__()
        self.transform = transform
        self.film = Film(layout.conditions, width)
        # A complex matrix for each mode, as (mode, input, real and imaginary outputs).
        self.spectral = nn.Parameter(torch.randn(transform.modes, width, 2 * width) / width)
        self.local = nn.Linear(width, width)
        self.drop, self.mix = Dropout(width), nn.Linear(width, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        features = self.film(x, context)
        spectrum = self.transform(features).transpose(0, 1)
        products = (spectrum.flatten(1, 2) @ self.spectral).view(*spectrum.shape[:2], 4, -1)
        real_real, real_imaginary, imaginary_real, imaginary_imaginary = products.unbind(2)
        mixed = [real_real - imaginary_imaginary, real_imaginary + imaginary_real]
        waves = self.transform.inverse(torch.stack(mixed, dim=2).transpose(0, 1))
        change: Tensor = self.mix(self.drop(functional.gelu(waves + self.local(features))))
        return x + change


class Transform(nn.Module):
    """The lowest Fourier modes, by a real matrix product along each axis.

    Unlike an FFT this skips the modes that are dropped, suits any size, and runs in bfloat16.
    """

    def __init__(self, grid: Grid, modes: int, periodic: bool) -> None:
        super().__init__()
        self.grid, self.modes = grid, 1
        for axis, cells in enumerate(grid):
            # A longer period stands for padding, which keeps a grid's two edges apart.
            period = cells if periodic else cells + math.ceil(cells / 8)
            lowest = -min(modes, (period - 1) // 2) if axis else 0  # The field is real.
            waves = torch.arange(lowest, min(modes, period // 2 + 1))
            angles = 2 * math.pi / period * (waves[:, None] * torch.arange(cells) % period)
            cos, sin = angles.cos(), angles.sin()
            rows = [torch.cat([cos, sin], 1), torch.cat([-sin, cos], 1)] if axis else [cos, -sin]
            matrix = torch.stack(rows, dim=1).flatten(0, 1) / math.sqrt(period)
            self.register_buffer(f"axis{axis}", matrix, persistent=False)
            self.modes *= len(waves)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, *grid, width) to (batch, mode, real and imaginary, width)."""
        batch, width = x.shape[0], x.shape[-1]
        for axis, matrix in enumerate(self.buffers()):
            x = self._apply_along(matrix, x, axis, width)
        return x.view(batch, self.modes, 2, width)

    def inverse(self, x: Tensor) -> Tensor:
        batch, width = x.shape[0], x.shape[-1]
        for axis, matrix in reversed(list(enumerate(self.buffers()))):
            x = self._apply_along(matrix.T, x, axis, width)
        return x.view(batch, *self.grid, width)

    def _apply_along(self, matrix: Tensor, x: Tensor, axis: int, width: int) -> Tensor:
        x = x.reshape(-1, matrix.shape[1], math.prod(self.grid[axis + 1 :]) * width)
        return torch.bmm(matrix.expand(x.shape[0], -1, -1), x)
