"""The blocks that a buffer holds, the windows in them, and which of them may go."""

import itertools
import math
import secrets
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ogas_hpc.buffer.arena import Arena, footprint
from ogas_hpc.buffer.keys import Keys
from ogas_hpc.buffer.levels import Shelves
from ogas_hpc.buffer.policies import POLICIES
from ogas_hpc.domain import Array, Attempt, Shape

_NOTHING = np.empty(0, np.intp)


def frame_size(shape: Shape) -> int:
    return 4 * math.prod(shape)


@dataclass(eq=False, slots=True)
class Run:
    """An attempt's frames: a chain of blocks that grows at the back and leaves from the front.

    A mesh joins the chain behind the last frame on it, as a block of none, and so outlasts them.
    """

    attempt: Attempt
    unit: bytes
    shape: Shape
    mesh: int = 0
    """Floats in each of its meshes."""
    on: int = -1
    """The offset of the mesh that its next frames lie on, which is not in the chain yet."""
    frames: int = 0
    finished: bool = False
    front: "Block | None" = None
    back: "Block | None" = None
    filling: "Block | None" = None
    """The first block with a frame that starts no window yet."""
    loose: Array = field(default_factory=lambda: _NOTHING)
    """Offsets of the frames that start no window yet."""
    level: int = 0
    shard: str | None = None
    tag: int = field(default_factory=lambda: secrets.randbits(63))
    """Names these frames in shards. After a rollback, the attempt's own name may be used again."""

    @property
    def problem_shape(self) -> Shape:
        return self.shape[:1] if self.mesh else self.shape


@dataclass(eq=False, slots=True, repr=False)
class Block:
    run: Run
    offset: int
    size: int
    first: int
    frames: int
    key: int
    """Its first frame's key. Each frame has one, for the window that may start there."""
    on: int
    windows: int = 0
    next: "Block | None" = None
    spare: bool = False
    gone: bool = False
    readers: int = 0


def chain(block: Block | None) -> Iterator[Block]:
    while block:
        yield block
        block = block.next


@dataclass(eq=False, slots=True)
class Lease:
    """Windows that a rank is gathering. Their memory is not reused until the lease ends."""

    rows: bytes
    """For each window, as int64: its simulation, its length, each frame's offset, its mesh's."""
    units: bytes
    simulations: list[int]
    lingering: list[Block] = field(default_factory=list)


class Holdings:
    """Not thread-safe.

    A block joins a queue once all windows that start in it are complete. It leaves the queue's
    front, as spare, once they are seen. Only spare blocks are evicted, from the front of their
    run, so no other window loses a frame and early frames stay as long as late ones.
    """

    def __init__(
        self, capacity: int, window: int, policy: str, random: np.random.Generator, levels: int = 0
    ) -> None:
        self.arena = Arena(capacity)
        self.capacity, self.window = capacity, window
        self.used = 0
        self.keys = Keys()
        self.policy = POLICIES[policy](self.keys, self._oldest_unseen, random)
        self.shelves = Shelves(levels, self.keys, random) if levels else None
        self.runs: dict[int, Run] = {}
        self.queue: OrderedDict[Block, None] = OrderedDict()
        self._random = random
        self._keep_unseen = True
        self._growing: dict[Run, None] = {}
        self._victims: list[list[Run]] = [[] for _ in range(levels or 1)]
        """By level, runs with a spare front, shuffled. The cheapest level's last one goes first."""
        self._spare = 0
        self._lingering = 0
        self._leases: list[Lease] = []
        self._rows = np.empty((0, window + 3), np.int64)
        """By key, as in `Lease.rows`."""

    @property
    def room(self) -> int:
        """Bytes that can be had without any training."""
        return self.capacity - self.used + self._spare + self._lingering

    def allocate(self, size: int) -> int | None:
        if size > self.room:
            return None
        while self.used - self._lingering + size > self.capacity:
            self._evict()
        if self.used + size > self.capacity:
            return None
        self.used += size
        return self.arena.allocate(size)

    def free(self, offset: int, size: int) -> None:
        self.used -= size
        self.arena.free(offset, size)

    def begin(self, run: Run) -> None:
        self.runs[run.attempt.simulation] = run
        self._growing[run] = None
        run.level = self.shelves.level(run.unit) if self.shelves else 0

    def append(self, run: Run, offset: int, size: int, frames: int) -> None:
        """Add the run's next frames or, if there are none, the mesh of those that follow."""
        if frames:
            self._link(run, offset, size, frames)
        else:
            self._leave_mesh(run)
            run.on = offset

    def finish(self, run: Run) -> None:
        self._leave_mesh(run)
        if run.filling and 2 <= run.frames < self.window:
            run.loose = run.loose.take(range(self.window), mode="clip")
            self._add_windows(run.filling, 1, run.frames)
        self.queue.update(dict.fromkeys(chain(run.filling)))
        run.finished, run.filling, run.loose = True, None, _NOTHING
        del self._growing[run]
        if not run.front:
            del self.runs[run.attempt.simulation]
        self._advance()

    def remove(self, run: Run) -> None:
        self._leave_mesh(run)
        if run.front and run.front.spare:
            self._victims[run.level].remove(run)
        for block in chain(run.front):
            self.queue.pop(block, None)
            self._discard(block)
        run.front = run.back = run.filling = None
        self._growing.pop(run, None)
        del self.runs[run.attempt.simulation]
        self._advance()

    def see(self, keys: Array) -> None:
        self.keys.see(keys)
        self._advance()

    def let_unseen_go(self) -> None:
        self._keep_unseen = False
        self._advance()

    def obstacles(self, size: int, count: int) -> Array:
        """The first `count` unseen windows that keep `size` more bytes from becoming spare."""
        return self._first_unseen(self.queue, count, size)

    def lend(self, keys: Array) -> Lease:
        rows, runs = self._rows.take(keys, axis=0), self.runs
        simulations = rows[:, 0].tolist()
        units = b"".join([runs[simulation].unit for simulation in simulations])
        lease = Lease(rows.tobytes(), units, simulations)
        self._leases.append(lease)
        return lease

    def take_back(self, lease: Lease) -> None:
        self._leases.remove(lease)
        for block in lease.lingering:
            block.readers -= 1
            if not block.readers:
                self._lingering -= block.size
                self.free(block.offset, block.size)

    def _leave_mesh(self, run: Run) -> None:
        if run.on >= 0:
            self._link(run, run.on, footprint(4 * run.mesh), 0)
            run.on = -1

    def _link(self, run: Run, offset: int, size: int, frames: int) -> None:
        block = Block(run, offset, size, run.frames, frames, self.keys.reserve(frames), run.on)
        if self.keys.top > len(self._rows):
            self._rows = np.resize(self._rows, (2 * self.keys.top, self.window + 3))
        if run.front and run.back:
            run.back.next = block
        else:
            run.front = block
        run.back, run.filling = block, run.filling or block
        run.frames += frames
        stride = frame_size(run.shape)
        run.loose = np.concatenate([run.loose, np.arange(offset, offset + frames * stride, stride)])
        while (home := run.filling) and (ready := len(run.loose) - self.window + 1) > 0:
            self._add_windows(home, min(ready, home.frames - home.windows), self.window)
            if home.windows == home.frames:
                self.queue[home] = None
                run.filling = home.next
        self._advance()

    def _oldest_unseen(self, count: int) -> Array:
        filling = (run.filling for run in self._growing if run.filling)
        return self._first_unseen(itertools.chain(self.queue, filling), count, self.capacity)

    def _first_unseen(self, blocks: Iterable[Block], count: int, size: int) -> Array:
        found = [_NOTHING]
        for block in blocks:
            if size <= 0 or count <= 0:
                break
            found.append(self.keys.list_unseen(block.key, block.windows)[:count])
            size, count = size - block.size, count - len(found[-1])
        return np.concatenate(found)

    def _add_windows(self, home: Block, count: int, length: int) -> None:
        """Start a window at each of the run's first `count` loose frames."""
        run, start = home.run, home.key + home.windows
        rows = self._rows[start : start + count]
        rows[:, 0], rows[:, 1], rows[:, -1] = run.attempt.simulation, length, home.on
        for step in range(self.window):
            rows[:, 2 + step] = run.loose[step : step + count]
        run.loose = run.loose[count:]
        home.windows += count
        self.keys.add(start, count)
        self.policy.admit(start, count)
        if self.shelves:
            self.shelves.add(start, count, run.level)

    def _advance(self) -> None:
        while self.queue:
            block = next(iter(self.queue))
            if self._keep_unseen and self.keys.any_unseen(block.key, block.windows):
                return
            del self.queue[block]
            block.spare = True
            self._spare += block.size
            if block is block.run.front:
                victims = self._victims[block.run.level]
                victims.append(block.run)
                at = int(len(victims) * self._random.random())
                victims[at], victims[-1] = victims[-1], victims[at]

    def _evict(self) -> None:
        run = next(filter(None, self._victims))[-1]
        assert run.front
        self._discard(run.front)
        run.front = run.front.next
        if not (run.front and run.front.spare):
            self._victims[run.level].pop()
        if not run.front:
            run.back = None
            if run.finished:
                del self.runs[run.attempt.simulation]

    def _discard(self, block: Block) -> None:
        block.gone = True
        if self.shelves:
            self.shelves.release(block.windows, block.run.level)
        self.keys.release(block.key, block.frames)
        if block.spare:
            self._spare -= block.size
        for lease in self._leases:
            if block.run.attempt.simulation in lease.simulations:
                lease.lingering.append(block)
                block.readers += 1
        if block.readers:
            self._lingering += block.size
        else:
            self.free(block.offset, block.size)
