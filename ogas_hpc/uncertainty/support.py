"""Whether a prediction is like those that were calibrated on.

No test can prove that it is. These catch the usual ways of leaving.
"""

import torch
from torch import Tensor, nn

from ogas_hpc.domain import State

_MARGIN = 0.5
"""A few runs do not reach the ends of a trait's range, so it is widened by this share of it."""
_SLACK = 0.02
"""And by this much, for a trait that never varies."""


class Support(nn.Module):
    low: Tensor
    high: Tensor
    allowed: Tensor

    def __init__(self, saved: State, *, rollout: bool = False) -> None:
        """A rollout is calibrated from first frames only."""
        super().__init__()
        low, high = torch.tensor(saved["starts" if rollout else "frames"])
        margin = _MARGIN * (high - low) + _SLACK
        self.register_buffer("low", low - margin)
        self.register_buffer("high", high + margin)
        self.register_buffer("allowed", torch.tensor(saved["allowed"]))
        self.reach = float(saved["reach"])

    def forward(self, conditions: Tensor, traits: Tensor) -> Tensor:
        """Whether each row is inside, in every way."""
        return self.spans(conditions) & self.permits(conditions) & self.knows(traits)

    def spans(self, conditions: Tensor) -> Tensor:
        return ((conditions - 0.5).abs() <= 0.5 + 1e-6).all(1)

    def knows(self, traits: Tensor) -> Tensor:
        return ((traits >= self.low) & (traits <= self.high)).all(1)

    def permits(self, conditions: Tensor) -> Tensor:
        """The user's constraint is not at hand, but points that it allows are."""
        if not self.allowed.numel():
            return torch.ones(conditions.shape[0], dtype=torch.bool, device=conditions.device)
        return _distances(conditions, self.allowed).amin(1) <= self.reach


def reach(allowed: Tensor) -> float:
    """How far from the nearest of these points another of their kind may lie."""
    if not allowed.numel():
        return 0.0
    return 1.5 * float(_distances(allowed, allowed).fill_diagonal_(torch.inf).amin(1).max()) + 0.005


def traits(conditions: Tensor, states: Tensor | None, places: Tensor | None) -> Tensor:
    """(batch, traits) of standardised `states`, and of a mesh's standardised inputs, `places`."""
    parts = [conditions[:, :0]]
    if states is not None:
        values = states.flatten(2)
        parts += [values.amin(2), values.amax(2), values.mean(2), values.std(2, correction=0)]
        for axis in range(2, states.ndim) if places is None else ():
            parts.append((states - states.roll(1, axis)).abs().flatten(2).mean(2))  # Roughness.
    if places is not None:
        # More points hold a worse error, so their number counts too.
        size = 0.1 * torch.ones_like(places[:, :1]).sum(2).log()
        parts += [places.amin(2), places.amax(2), size]
    return torch.cat([part.expand(conditions.shape[0], -1) for part in parts], 1)


def _distances(these: Tensor, those: Tensor) -> Tensor:
    squares = these.square().sum(1, keepdim=True) + those.square().sum(1) - 2 * these @ those.T
    return squares.clamp(min=0).sqrt()
