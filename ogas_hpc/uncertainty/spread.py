"""What several predictions of one frame come to. In float64, since units may be tiny or huge."""

import torch
from torch import Tensor


def summary(members: Tensor) -> tuple[Tensor, Tensor | None]:
    """The mean over the first axis and, if there are several, the standard deviation."""
    if len(members) == 1:
        return members[0], None
    members = members.double()
    mean = members.mean(0)
    # Torch's own `std` is many times slower along a first axis.
    return mean.float(), ((members - mean).square().sum(0) / (len(members) - 1)).sqrt().float()


def deviation(mean: Tensor, spread: Tensor | None, scatter: Tensor | None) -> Tensor:
    """Spread and scatter together."""
    if spread is not None and scatter is not None:
        return (spread.double().square() + scatter.double().square()).sqrt().float()
    either = scatter if spread is None else spread
    return torch.zeros_like(mean) if either is None else either
