"""How points are shared out among a few slices, with the two refinements of Transolver++."""

import torch
from torch import Tensor, nn

from ogas_hpc.surrogates.layers import zeroed

_DRAWS = 1021
_NOISE = 0.1


class Slicing(nn.Module):
    """Gives each point's shares, (batch, points, heads * slices). A head's add up to one."""

    gumbel: Tensor

    def __init__(self, width: int, heads: int, slices: int) -> None:
        super().__init__()
        self.heads = heads
        self.scores = nn.Linear(width, heads * slices)
        self.temperature = zeroed(nn.Linear(width, heads))
        draws = torch.empty(_DRAWS, heads * slices)
        draws.exponential_(generator=torch.Generator().manual_seed(0))
        self.register_buffer("gumbel", -_NOISE * draws.clamp(min=1e-9).log(), persistent=False)

    def forward(self, x: Tensor, tickets: Tensor | None) -> Tensor:
        scores = self.scores(x)
        if tickets is not None:  # The reparameterisation: shares are drawn, not set.
            scores = scores + self.gumbel[tickets]
        # Each point has its own temperature, from 0.1 to 1, so it can commit to one slice or blend.
        coldness = 1 + 9 * torch.sigmoid(self.temperature(x) - 2)
        scores = scores.unflatten(-1, (self.heads, -1)) * coldness[..., None]
        shares: Tensor = scores.softmax(-1).flatten(-2)
        return shares


def tickets_of(positions: Tensor, conditions: Tensor) -> Tensor:
    """Which draw of noise each point gets, from the low digits of its position and conditions.

    That needs no random state, so a point gets the same on any rank and after any restart.
    """
    digits = (positions.detach().sum(-1) + conditions.sum(-1, keepdim=True)) * 2**14
    return digits.long() % _DRAWS


def attention(queries: Tensor, keys: Tensor) -> Tensor:
    """Spelt out, since torch's fused kernels have no second derivative."""
    return torch.softmax(queries @ keys.mT * queries.shape[-1] ** -0.5, -1)
