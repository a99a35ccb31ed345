"""Checking a surrogate's spread and bands against held-out runs."""

import math
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Trajectory
from ogas_hpc.domain.uncertainty import LEVELS, Coverage, Curve, Uncertainty
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.cloud import spread_out
from ogas_hpc.training.assessment.held_out import Transitions, few
from ogas_hpc.training.assessment.misses import Miss, miss_of
from ogas_hpc.training.ranks import joined
from ogas_hpc.uncertainty.calibration import Band

_CELLS = 256
_NORMAL = np.array([NormalDist().inv_cdf(0.5 + level / 2) for level in LEVELS])
_SCALES = np.geomspace(1e-3, 1e4, 3501)


class Reliability:
    """Looks at a few of each run's transitions."""

    def __init__(self, surrogate: Surrogate) -> None:
        self._surrogate, kept = surrogate, surrogate.calibration
        self._widths = list(dict.fromkeys([kept.width, *kept.scores])) if kept else []
        self._bands = [kept.band(level, width=w) for w in self._widths for level in LEVELS if kept]
        self._scale = surrogate.ensemble.normalisation.scale.cpu().view(-1, 1)
        self._ratios, self._sizes = [torch.zeros(0)], [torch.zeros(0, 2)]
        self._checks = [torch.zeros(0, 2 * len(self._bands))]

    def add(self, run: Trajectory, step: Transitions) -> None:
        rows = np.flatnonzero(np.isin(step.times, few(self._surrogate, run)))
        if not len(rows):
            return
        miss, scale = miss_of(self._surrogate, step, rows), self._scale
        cells = spread_out(miss.error.shape[2], _CELLS)
        self._ratios.append((miss.error[..., cells] / miss.deviation[..., cells]).flatten())
        parts = (torch.zeros_like(miss.error) if each is None else each for each in miss.parts)
        self._sizes.append(torch.stack([(each / scale).mean((1, 2)) for each in parts], 1))
        if tried := [column for band in self._bands for column in _tried(band, miss, scale)]:
            self._checks.append(torch.stack(tried, 1))

    def result(self) -> Uncertainty:
        """Collective."""
        calibration, ensemble = self._surrogate.calibration, self._surrogate.ensemble
        ratios, sizes, checks = (
            joined(torch.cat(each)) for each in (self._ratios, self._sizes, self._checks)
        )
        means = checks.double().mean(0).view(len(self._widths), len(LEVELS), 2).tolist()
        return Uncertainty(
            curve=_curve(ratios, sizes, ensemble.scatter is not None)
            if ensemble.deviates
            else None,
            bands={
                width: Coverage(
                    held=[held if math.isfinite(held) else 0.0 for held, _ in rows],
                    width=[size if math.isfinite(size) else None for _, size in rows],
                )
                for width, rows in zip(self._widths, means, strict=True)
            },
            simulations=calibration.simulations if calibration else 0,
        )


def _tried(band: Band, miss: Miss, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Whether it holds each field, and its mean width."""
    _, half = band(torch.zeros(()), miss.deviation)
    return (miss.error <= half).flatten(1).all(1).float(), (2 * half / scale).mean((1, 2))


def _curve(ratios: Tensor, sizes: Tensor, scatter: bool) -> Curve | None:
    # A channel that is predicted exactly, and known to be, says nothing.
    ordered = np.sort(ratios[~ratios.isnan()].numpy())
    sizes = sizes[sizes.isfinite().all(1)]
    if not (len(ordered) and len(sizes)):
        return None

    def shares(scales: Array) -> Array:
        return np.searchsorted(ordered, np.outer(scales, _NORMAL), side="right") / len(ordered)

    scale = _SCALES[np.square(shares(_SCALES) - LEVELS).sum(1).argmin()]
    raw, scaled = shares(np.array([1, scale])).tolist()
    spread, noise = sizes.mean(0).tolist()
    return Curve(
        raw=raw,
        scale=float(scale),
        scaled=scaled,
        spread=spread,
        scatter=noise if scatter else None,
    )
