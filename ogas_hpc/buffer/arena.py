"""Shared memory, handed out in extents."""

import mmap
import os
import weakref
from collections import defaultdict

_ALIGNMENT = 64
_BRIEF_COPY = 2**16
"""Such a copy takes less time than getting the GIL back from many senders."""
_KEPT = 4 * 2**20
"""Freed memory kept beyond the capacity, so that blocks of mixed sizes seldom fault pages in."""


def footprint(size: int) -> int:
    """The memory that an extent of `size` bytes takes."""
    if size < mmap.PAGESIZE:
        return power_of_two(max(size, _ALIGNMENT))
    return size + -size % mmap.PAGESIZE


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Arena:
    """A sparse memfd, which vanishes with the last process that holds it.

    Addresses cost nothing, so each extent has a slot of its own, a power of two long and aligned
    to that. Nothing is ever split or merged. Sizes are footprints.
    """

    def __init__(self, capacity: int) -> None:
        length = power_of_two(max(32 * capacity, 16 * 2**30))
        self.descriptor = os.memfd_create("ogas-buffer")
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, length)
        self._map = mmap.mmap(self.descriptor, length)
        self._map.madvise(mmap.MADV_DONTDUMP)
        self.memory = memoryview(self._map)
        self._limit = capacity + _KEPT
        self._resident = 0
        self._top = 0
        self._warm: dict[int, list[int]] = {}
        """Freed extents that still have their pages, by size."""
        self._cold: defaultdict[int, list[int]] = defaultdict(list)
        """Empty slots, by length."""

    def allocate(self, size: int) -> int:
        if size in self._warm:
            return self._take_warm(size)
        self._resident += size
        while self._warm and self._resident > self._limit:
            self._give_back(next(iter(self._warm)))
        slot = power_of_two(size)
        if self._cold[slot]:
            return self._cold[slot].pop()
        offset = self._top + -self._top % slot
        if offset + slot > len(self.memory):
            raise MemoryError(f"the buffer has no addresses left for {size} bytes")
        self._top = offset + slot
        return offset

    def free(self, offset: int, size: int) -> None:
        self._warm.setdefault(size, []).append(offset)

    def copy(self, offset: int, size: int) -> bytes:
        """Read without the GIL, and without faulting in pages that were given back."""
        if size <= _BRIEF_COPY:
            return self._map[offset : offset + size]
        return os.pread(self.descriptor, size, offset)

    def _take_warm(self, size: int) -> int:
        offset = self._warm[size].pop()
        if not self._warm[size]:
            del self._warm[size]
        return offset

    def _give_back(self, size: int) -> None:
        offset = self._take_warm(size)
        if size >= mmap.PAGESIZE:  # Smaller ones share their pages.
            self._map.madvise(mmap.MADV_REMOVE, offset, size)
        self._resident -= size
        self._cold[power_of_two(size)].append(offset)
