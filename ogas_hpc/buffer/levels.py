"""Draws in which many cheap runs do not drown the few accurate ones."""

import numpy as np

from ogas_hpc.buffer.keys import Keys
from ogas_hpc.domain import Array


class Shelves:
    """The level of each key."""

    def __init__(self, levels: int, keys: Keys, random: np.random.Generator) -> None:
        self._keys, self._random = keys, random
        self._held = np.zeros(levels, np.int64)
        self._levels = np.empty(0, np.uint8)

    def level(self, unit: bytes) -> int:
        return int(np.frombuffer(unit)[-1] * len(self._held))

    def add(self, start: int, count: int, level: int) -> None:
        if self._keys.top > len(self._levels):
            self._levels = np.resize(self._levels, 2 * self._keys.top)
        self._levels[start : start + count] = level
        self._held[level] += count

    def release(self, count: int, level: int) -> None:
        self._held[level] -= count

    def choose(self, count: int, passed_over: int = 0) -> Array:
        """A level's share goes by the root of its windows.

        `passed_over` has a bit for each level to leave out, as long as another has windows.
        """
        weights = np.sqrt(self._held)
        wanted = weights * (passed_over >> np.arange(len(weights)) & 1 == 0)
        weights = wanted if wanted.any() else weights
        counts = self._random.multinomial(count, weights / weights.sum())
        return np.concatenate([self._of(level, n) for level, n in enumerate(counts.tolist()) if n])

    def _of(self, level: int, count: int) -> Array:
        top = self._keys.top
        tries = (2 * count + 8) * top // int(self._held[level])
        if tries > top:  # So few are held that listing them is quicker.
            held = (self._levels[:top] == level) & (self._keys.states[:top] > 0)
            return np.asarray(self._random.choice(held.nonzero()[0], count))
        while True:
            tried = self._random.integers(top, size=tries)
            hits = tried[(self._levels[tried] == level) & (self._keys.states[tried] > 0)]
            if len(hits) >= count:
                return np.asarray(hits[:count])
