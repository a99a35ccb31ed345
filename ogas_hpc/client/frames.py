"""What a solver yields, made fit for training or refused."""

import numpy as np
from numpy.typing import ArrayLike

from ogas_hpc.domain import Array, Failure, Shape


class BadFrame(Exception):
    def __init__(self, failure: Failure, detail: str) -> None:
        super().__init__(detail)
        self.failure, self.detail = failure, detail


def checked(yielded: ArrayLike, shape: Shape | None, number: int) -> Array:
    """Return frame `number` as finite, contiguous float32 of the campaign's shape, if known."""
    try:
        values = np.asarray(yielded)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadFrame("shape", f"frame {number} is not an array: {error}") from error
    if values.dtype.kind not in "biuf":
        fix = "yield real arrays; a complex field is two channels"
        raise BadFrame("shape", f"frame {number} has type {values.dtype}; {fix}")
    if not (2 <= values.ndim <= 4 and values.size):
        fix = "yield (channels, *grid) with 1 to 3 grid axes; a single field is `field[None]`"
        raise BadFrame("shape", f"frame {number} has shape {values.shape}; {fix}")
    if shape and values.shape != shape:
        raise BadFrame("shape", f"frame {number} has shape {values.shape}, and others {shape}")
    with np.errstate(over="ignore"):
        frame = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(frame).all():
        raise BadFrame("diverged", f"frame {number} is not finite")
    return frame
