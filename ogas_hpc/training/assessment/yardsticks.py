"""Fitting the shape of bands to validation runs. Collective: each rank passes its own share."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Trajectory
from ogas_hpc.domain.uncertainty import LEVELS
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.training.assessment.misses import Miss, rollouts, some_steps
from ogas_hpc.training.ranks import joined
from ogas_hpc.uncertainty.yardstick import MIXES, Yardstick, rms

Runs: TypeAlias = Callable[[int], Iterable[Trajectory]]
"""This rank's share of a set's first so many."""

_RUNS, _ROLLOUTS = 100, 32
_USUAL = 0.9
"""A quantile. A median would miss a channel that is at rest in most runs."""


def usual_sizes(surrogate: Surrogate, runs: Runs) -> tuple[Array, Array]:
    """Each channel's worst error and RMS deviation, as (1 + time, channels)."""
    normalisation = surrogate.ensemble.normalisation
    mean, scale, increment = (
        each.flatten().cpu().numpy()
        for each in (normalisation.mean, normalisation.scale, normalisation.increment)
    )
    rows = [torch.zeros(0, 1 + 2 * len(scale))]
    rows += [_sizes(miss, 0) for miss in some_steps(surrogate, runs(_RUNS))]
    for rollout in () if surrogate.ensemble.steady else rollouts(surrogate, runs(_ROLLOUTS)):
        rows += [_sizes(miss, time) for time, miss in enumerate(rollout, 1)]
    table = joined(torch.cat(rows)).numpy()
    table = table[np.isfinite(table).all(1)]
    sizes = [np.tile(0.01 * increment * scale, 2)]  # A guess, if there are no runs.
    for time in np.unique(table[:, 0]):
        sizes.append(np.quantile(table[table[:, 0] == time, 1:], _USUAL, axis=0))
    usual = np.array(sizes[1:] or sizes)
    usual[1:] = np.maximum.accumulate(usual[1:])
    rounding = np.maximum(1e-6 * scale + 1e-7 * np.abs(mean), np.finfo(np.float32).tiny)
    errors, deviations = (np.maximum(half, rounding) for half in np.split(usual, 2, axis=1))
    return errors.astype(np.float32), deviations.astype(np.float32)


def narrowest_mix(surrogate: Surrogate, runs: Runs, yardstick: Yardstick) -> tuple[float, ...]:
    """How far to trust the deviation depends on the problem and on the number of members."""
    candidates = [yardstick._replace(mix=mix) for mix in MIXES]
    rows = [torch.zeros(0, len(MIXES), 2)]
    for miss in some_steps(surrogate, runs(_RUNS)):
        tried = [
            torch.stack([each.scores(miss.error, miss.deviation), each.overall(miss.deviation)], 1)
            for each in candidates
        ]
        rows.append(torch.stack(tried, 1))
    table = joined(torch.cat(rows))
    scores, widths = table[table.isfinite().flatten(1).all(1)].unbind(2)
    if not len(scores):
        return MIXES[len(MIXES) // 2 - 2]
    factors = scores.quantile(torch.tensor(LEVELS), dim=0)
    return MIXES[int((factors * widths.mean(0)).log().mean(0).argmin())]


def _sizes(miss: Miss, time: int) -> Tensor:
    worst = miss.error.amax(2)
    return torch.cat([torch.full((len(worst), 1), time), worst, rms(miss.deviation)[..., 0]], 1)
