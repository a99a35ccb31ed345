"""The automatic mix. No I/O and no clock.

A run's first score is an error on data that the surrogate has not seen. The squared error at a
level is that of the level below, plus what is still to learn of their difference. If each such part
falls as a power of its level's runs, time is best spent in proportion to the parts.
"""

import math

import numpy as np

from ogas_hpc.domain import Scores, State

_MEMORY = 8
"""A level's error is averaged over about this many runs."""
_EVEN = 0.4
"""This much of the budget is shared equally, so that no level's error goes unmeasured."""


class AutoMix:
    def __init__(self, levels: int, state: State | None) -> None:
        self._logs: list[float] = list(state["logs"]) if state else [0.0] * levels
        """The cheapest level's error, then each other's over the cheapest's at the same time."""
        self._counts: list[int] = list(state["counts"]) if state else [0] * levels
        self.unscored: dict[int, int] = {}
        """Each such simulation's level."""

    def observe(self, scores: Scores) -> None:
        simulations, firsts = np.unique(scores.simulations, return_index=True)
        for simulation, first in zip(simulations.tolist(), firsts.tolist(), strict=True):
            level, error = self.unscored.pop(simulation, None), float(scores.values[first])
            if level is not None and error > 0 and (not level or self._counts[0]):
                self._counts[level] += 1
                news = math.log(error) - (self._logs[0] if level else 0) - self._logs[level]
                self._logs[level] += news / min(self._counts[level], _MEMORY)

    @property
    def shares(self) -> list[float]:
        if not all(self._counts):
            return [1.0] * len(self._counts)
        squares = np.maximum.accumulate(np.exp(2 * np.array([0, *self._logs[1:]]).clip(max=20)))
        parts = np.diff(squares, prepend=0) / squares[-1]
        return [_EVEN / len(parts) + (1 - _EVEN) * part for part in parts.tolist()]

    def state(self) -> State:
        return {"logs": list(self._logs), "counts": list(self._counts)}
