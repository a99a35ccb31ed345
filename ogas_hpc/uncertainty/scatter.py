"""The scatter of a noisy solver's data, which a network of its own learns from the misses.

So it changes neither what the members learn nor the scores that steer.
"""

import torch
from torch import Tensor

_WEIGHT = 1e-3
"""The optimiser's steps do not depend on it, but the clipping of everyone's gradient would."""


def deviation(output: Tensor, unit: Tensor) -> Tensor:
    return unit * output.float().clamp(-14, 7).exp()


def loss(scatter: Tensor, members: Tensor, target: Tensor, shares: Tensor | None) -> Tensor:
    """For each sample, a zero with the gradient of a normal distribution's likelihood.

    The scatter has to explain only what the members' spread does not.
    """
    members = members.detach()
    variance = scatter.square() + (members.var(0) if len(members) > 1 else 0)
    excess = (target - members.mean(0)).square() / variance
    # Too small a scatter has an unbounded gradient, from which the optimiser is slow to recover.
    surprise = (variance.log() + excess) / excess.detach().mean().clamp(min=1)
    mean = (surprise if shares is None else surprise * shares).flatten(1).mean(1)
    return _WEIGHT * torch.sub(mean, mean.detach())
