"""Split conformal prediction: a new run's score is as likely to take any rank among old ones."""

import math
from fractions import Fraction
from numbers import Real

import numpy as np

from ogas_hpc.domain import Array, CampaignError


def checked_level(level: object) -> Fraction:
    """Exact, since in floating point a whole rank can round up to the next."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise CampaignError(f"the level is {level!r}", "give a number between 0 and 1, such as 0.9")
    return Fraction(str(level))


def needed(level: float) -> int:
    """The fewest scores that give a finite bound."""
    exact = checked_level(level)
    return math.ceil(exact / (1 - exact))


def bound(scores: Array, level: float) -> Array:
    """What a new score stays within at that rate. `scores` has a row for each run."""
    rank = math.ceil((len(scores) + 1) * checked_level(level))
    if rank > len(scores):
        return np.full(scores.shape[1:], np.inf)
    return np.asarray(np.sort(scores, axis=0)[rank - 1])
