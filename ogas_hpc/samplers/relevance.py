"""Which coordinates matter. A few hundred points cannot show how 309 of them act together."""

import math

import numpy as np

from ogas_hpc.domain import Array

WAVES = 3
"""Cosines that describe the effect of one coordinate."""
MOST = 48


def relevant_columns(points: Array, values: Array, least: int) -> Array:
    """Return the `least` columns that best explain `values`, and any more that clearly help.

    Each is judged by what the earlier ones leave unexplained. Otherwise a coordinate that was
    steered once by chance would go on looking relevant, since steered points score highly.
    """
    count, dimensions = points.shape
    if dimensions <= least:
        return np.arange(dimensions)
    waves = np.cos(np.pi * points.T[:, :, None] * np.arange(1, WAVES + 1, dtype=np.float32))
    bases = np.linalg.qr(waves - waves.mean(axis=1, keepdims=True)).Q
    chance = 2 * math.log(dimensions) + 8  # Few of that many χ² variables exceed this.
    residual = (values - values.mean()).astype(np.float32)
    chosen: list[int] = []
    while len(chosen) < min(dimensions, max(least, MOST)):
        gains = ((residual @ bases) ** 2).sum(axis=1)
        gains[chosen] = -1
        best = int(gains.argmax())
        freedom = max(count - WAVES * len(chosen), 0)
        if len(chosen) >= least and gains[best] * freedom <= chance * (residual @ residual):
            break
        chosen.append(best)
        for column in reversed(chosen):
            residual -= bases[column] @ (residual @ bases[column])
    return np.sort(chosen)
