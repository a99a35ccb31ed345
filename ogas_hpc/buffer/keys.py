"""Small integers that name windows, and whether each has been seen."""

from collections import defaultdict

import numpy as np

from ogas_hpc.buffer.arena import power_of_two
from ogas_hpc.domain import Array

FREE, SEEN, UNSEEN = range(3)


class Keys:
    """A block's keys are consecutive, so nothing here loops over windows in Python.

    Ranges are reused, so a steady share of the keys below `top` is in use.
    """

    def __init__(self) -> None:
        self.top = self.held = self.unseen = 0
        self._flags = bytearray()
        self.states: Array = np.frombuffer(self._flags, np.uint8)
        self._ranges: defaultdict[int, list[int]] = defaultdict(list)
        """The starts of free ranges, by length."""

    def reserve(self, count: int) -> int:
        """Return the first of `count` free keys."""
        length = power_of_two(count)
        if self._ranges[length]:
            return self._ranges[length].pop()
        self.top += length
        if self.top > len(self._flags):
            self._flags = self._flags + bytes(self.top)
            self.states = np.frombuffer(self._flags, np.uint8)
        return self.top - length

    def release(self, start: int, count: int) -> None:
        self.held -= count - self._flags.count(FREE, start, start + count)
        self.unseen -= self._flags.count(UNSEEN, start, start + count)
        self.states[start : start + count] = FREE
        self._ranges[power_of_two(count)].append(start)

    def add(self, start: int, count: int) -> None:
        self.states[start : start + count] = UNSEEN
        self.held += count
        self.unseen += count

    def see(self, keys: Array) -> None:
        self.unseen -= len(set(keys[self.states[keys] == UNSEEN].tolist()))
        self.states[keys] = SEEN

    def any_unseen(self, start: int, count: int) -> bool:
        return self._flags.find(UNSEEN, start, start + count) >= 0

    def list_unseen(self, start: int, count: int) -> Array:
        return np.asarray((self.states[start : start + count] == UNSEEN).nonzero()[0] + start)
