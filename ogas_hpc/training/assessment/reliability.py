"""Checking a surrogate's spread and bands against held-out runs."""

import math
from collections.abc import Iterable
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Trajectory
from ogas_hpc.domain.uncertainty import LEVELS, Coverage, Curve, Uncertainty
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.cloud import spread_out
from ogas_hpc.training.assessment.misses import Miss, some_steps
from ogas_hpc.training.ranks import joined
from ogas_hpc.uncertainty.calibration import Band

_CELLS = 256
_NORMAL = np.array([NormalDist().inv_cdf(0.5 + level / 2) for level in LEVELS])
_SCALES = np.geomspace(1e-3, 1e4, 3501)


def reliability(surrogate: Surrogate, runs: Iterable[Trajectory]) -> Uncertainty | None:
    """Collective: each rank passes its own share. None if there is nothing to check."""
    calibration, ensemble = surrogate.calibration, surrogate.ensemble
    if not (calibration or ensemble.deviates):
        return None
    widths = list(dict.fromkeys([calibration.width, *calibration.scores])) if calibration else []
    bands = [calibration.band(level, width=w) for w in widths for level in LEVELS if calibration]
    scale = ensemble.normalisation.scale.cpu().view(-1, 1)
    ratios, sizes, checks = [torch.zeros(0)], [torch.zeros(0, 2)], [torch.zeros(0, 2 * len(bands))]
    for miss in some_steps(surrogate, runs):
        cells = spread_out(miss.error.shape[2], _CELLS)
        ratios.append((miss.error[..., cells] / miss.deviation[..., cells]).flatten())
        sizes.append(torch.stack([_size(each, scale, miss) for each in miss.parts], 1))
        tried = [column for band in bands for column in _tried(band, miss, scale)]
        checks.append(torch.stack(tried, 1) if tried else torch.zeros(0, 0))
    noisy = ensemble.scatter is not None
    curve = _curve(joined(torch.cat(ratios)), joined(torch.cat(sizes)), noisy)
    means = joined(torch.cat(checks)).double().mean(0).view(len(widths), len(LEVELS), 2).tolist()
    return Uncertainty(
        curve=curve if ensemble.deviates else None,
        bands={
            width: Coverage(
                held=[held if math.isfinite(held) else 0.0 for held, _ in rows],
                width=[size if math.isfinite(size) else None for _, size in rows],
            )
            for width, rows in zip(widths, means, strict=True)
        },
        simulations=calibration.simulations if calibration else 0,
    )


def _tried(band: Band, miss: Miss, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Whether it holds each field, and its mean width."""
    _, half = band(torch.zeros(()), miss.deviation)
    return (miss.error <= half).flatten(1).all(1).float(), (2 * half / scale).mean((1, 2))


def _size(part: Array | None, scale: Tensor, miss: Miss) -> Tensor:
    if part is None:
        return torch.zeros(len(miss.error))
    return (torch.from_numpy(part).flatten(2) / scale).mean((1, 2))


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
