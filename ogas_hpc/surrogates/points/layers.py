"""Layers that see one point at a time. All are smooth, for residuals that take derivatives."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ogas_hpc.surrogates.layers import CONTEXT, Film
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.networks import Block
from ogas_hpc.uncertainty.dropout import Dropout

_WAVENUMBERS = 0.5, 8.0
"""The longest and shortest waves at the start, in radians per standard deviation of position."""


class Context(nn.Sequential):
    """Encodes the conditions, if there are any."""

    def __init__(self, conditions: int) -> None:
        super().__init__()
        if conditions:
            self.extend([nn.Linear(conditions, CONTEXT), nn.SiLU(), nn.Linear(CONTEXT, CONTEXT)])


class Stem(nn.Module):
    """Adds waves in space to a point's inputs, since plain layers learn sharp fields slowly.

    The conditions move and stretch the waves, which can thus follow a wall that they move.
    """

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.dimensions = layout.dimensions
        self.inputs = nn.Linear(layout.inputs, width)
        low, high = _WAVENUMBERS
        directions = functional.normalize(torch.randn(self.dimensions, width), dim=0)
        self.directions = nn.Parameter(directions)
        self.phases = nn.Parameter(2 * torch.pi * torch.rand(width))
        self.wavenumbers: Tensor
        wavenumbers = low * (high / low) ** torch.linspace(0, 1, width)
        self.register_buffer("wavenumbers", wavenumbers)
        self.warp = None
        if layout.conditions:
            self.warp = nn.Parameter(torch.zeros(layout.conditions, 2 * width))
        self.waves = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 cannot tell neighbours apart.
            along = x[..., : self.dimensions] @ self.directions
            wavenumbers = self.wavenumbers
            phases: Tensor = self.phases
            if self.warp is not None:
                stretch, shift = (conditions @ self.warp)[:, None].chunk(2, -1)
                wavenumbers, phases = wavenumbers * (1 + stretch), phases + wavenumbers * shift
            waves = torch.addcmul(phases, along, wavenumbers).sin()
        features: Tensor = self.inputs(x) + self.waves(waves)
        return features


class Perceptron(Block):
    """A residual step through one hidden layer, which the conditions scale and shift."""

    def __init__(self, conditions: int, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, width)
        self.film = Film(conditions, width)
        self.drop = Dropout(width)
        self.down = nn.Linear(width, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        hidden = self.film(self.up(normed(x)), context)
        change: Tensor = self.down(self.drop(functional.silu(hidden)))
        return x + change


def normed(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])
