"""The blocks that a buffer holds, the windows in them, and which of them may go."""

import math
import secrets
import struct
from array import array
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from ogas_hpc.buffer.arena import Arena
from ogas_hpc.buffer.policies import Keys
from ogas_hpc.domain import Attempt, Shape


def frame_size(shape: Shape) -> int:
    return 4 * math.prod(shape)


@dataclass(eq=False, slots=True)
class Run:
    """An attempt's frames: a chain of blocks that grows at the back and leaves from the front."""

    attempt: Attempt
    unit: bytes
    shape: Shape
    frames: int = 0
    finished: bool = False
    front: "Block | None" = None
    back: "Block | None" = None
    filling: "Block | None" = None
    """The first block with a frame that starts no window yet."""
    loose: list[int] = field(default_factory=list)
    """Offsets of the frames that start no window yet."""
    shard: str | None = None
    tag: int = field(default_factory=lambda: secrets.randbits(63))
    """Names these frames in shards. After a rollback, the attempt's own name may be used again."""


@dataclass(eq=False, slots=True, repr=False)
class Block:
    run: Run
    offset: int
    size: int
    first: int
    frames: int
    keys: "array[int]"
    """The windows that start here."""
    next: "Block | None" = None
    unseen: int = 0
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
    """For each window, as int64: its simulation, its length and the offset of each frame."""
    units: bytes
    runs: set[Run]
    lingering: list[Block] = field(default_factory=list)


class Holdings:
    """Not thread-safe.

    A block joins a queue once all windows that start in it are complete. It leaves the queue's
    front, as spare, once they are seen. Only spare blocks are evicted, from the front of their
    run, so no other window loses a frame and early frames stay as long as late ones.
    """

    def __init__(self, capacity: int, window: int, random: Random) -> None:
        self.arena = Arena(capacity)
        self.capacity, self.window = capacity, window
        self.used = 0
        self.keys = Keys()
        self.runs: dict[int, Run] = {}
        self.queue: OrderedDict[Block, None] = OrderedDict()
        self._random = random
        self._keep_unseen = True
        self._growing: dict[Run, None] = {}
        self._victims: list[Run] = []
        """Runs with a spare front, shuffled. The last one goes first."""
        self._spare = 0
        self._lingering = 0
        self._leases: list[Lease] = []
        self._row = struct.Struct(f"{window + 2}q")
        self._rows = bytearray()
        self._homes: list[Block] = []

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

    def append(self, run: Run, offset: int, size: int, frames: int) -> None:
        block = Block(run, offset, size, run.frames, frames, array("i"))
        if run.front and run.back:
            run.back.next = block
        else:
            run.front = block
        run.back, run.filling = block, run.filling or block
        run.frames += frames
        stride = frame_size(run.shape)
        run.loose += range(offset, offset + frames * stride, stride)
        while (home := run.filling) and (ready := len(run.loose) - self.window + 1) > 0:
            self._add_windows(home, min(ready, home.frames - len(home.keys)), self.window)
            if len(home.keys) == home.frames:
                self.queue[home] = None
                run.filling = home.next
        self._advance()

    def finish(self, run: Run) -> None:
        if run.filling and 2 <= run.frames < self.window:
            run.loose += run.loose[-1:] * (self.window - run.frames)
            self._add_windows(run.filling, 1, run.frames)
        self.queue.update(dict.fromkeys(chain(run.filling)))
        run.finished, run.filling, run.loose = True, None, []
        del self._growing[run]
        if not run.front:
            del self.runs[run.attempt.simulation]
        self._advance()

    def remove(self, run: Run) -> None:
        if run.front and run.front.spare:
            self._victims.remove(run)
        for block in chain(run.front):
            self.queue.pop(block, None)
            self._discard(block)
        run.front = run.back = run.filling = None
        self._growing.pop(run, None)
        del self.runs[run.attempt.simulation]
        self._advance()

    def see(self, keys: Sequence[int]) -> None:
        for key in self.keys.see(keys):
            self._homes[key].unseen -= 1
        self._advance()

    def let_unseen_go(self) -> None:
        self._keep_unseen = False
        self._advance()

    def oldest_unseen(self) -> Iterator[int]:
        for block in self.queue:
            yield from self._unseen(block)
        for run in self._growing:
            if run.filling:
                yield from self._unseen(run.filling)

    def obstacles(self, size: int, count: int) -> list[int]:
        """The first `count` unseen windows that keep `size` more bytes from becoming spare."""
        keys: list[int] = []
        for block in self.queue:
            if size <= 0 or len(keys) >= count:
                break
            size -= block.size
            keys += self._unseen(block)
        return keys[:count]

    def lend(self, keys: Sequence[int]) -> Lease:
        rows, width, homes = self._rows, self._row.size, self._homes
        runs = [homes[key].run for key in keys]
        lease = Lease(
            b"".join([rows[key * width : (key + 1) * width] for key in keys]),
            b"".join([run.unit for run in runs]),
            set(runs),
        )
        self._leases.append(lease)
        return lease

    def take_back(self, lease: Lease) -> None:
        self._leases.remove(lease)
        for block in lease.lingering:
            block.readers -= 1
            if not block.readers:
                self._lingering -= block.size
                self.free(block.offset, block.size)

    def _unseen(self, block: Block) -> list[int]:
        places, border = self.keys.places, self.keys.seen
        return [key for key in block.keys if places[key] >= border] if block.unseen else []

    def _add_windows(self, home: Block, count: int, length: int) -> None:
        """Start a window at each of the run's first `count` loose frames."""
        keys = self.keys.add(count)
        if missing := len(self.keys.row) - len(self._homes):
            self._homes += [home] * missing
            self._rows += bytes(missing * self._row.size)
        pack, rows, width, homes = self._row.pack_into, self._rows, self._row.size, self._homes
        loose, simulation, window = home.run.loose, home.run.attempt.simulation, self.window
        for start, key in enumerate(keys):
            homes[key] = home
            pack(rows, key * width, simulation, length, *loose[start : start + window])
        del loose[:count]
        home.keys.extend(keys)
        home.unseen += count

    def _advance(self) -> None:
        while self.queue:
            block = next(iter(self.queue))
            if block.unseen and self._keep_unseen:
                return
            del self.queue[block]
            block.spare = True
            self._spare += block.size
            if block is block.run.front:
                victims = self._victims
                victims.append(block.run)
                at = int(len(victims) * self._random.random())
                victims[at], victims[-1] = victims[-1], victims[at]

    def _evict(self) -> None:
        run = self._victims[-1]
        assert run.front
        self._discard(run.front)
        run.front = run.front.next
        if not (run.front and run.front.spare):
            self._victims.pop()
        if not run.front:
            run.back = None
            if run.finished:
                del self.runs[run.attempt.simulation]

    def _discard(self, block: Block) -> None:
        block.gone = True
        self.keys.remove(block.keys)
        if block.spare:
            self._spare -= block.size
        for lease in self._leases:
            if block.run in lease.runs:
                lease.lingering.append(block)
                block.readers += 1
        if block.readers:
            self._lingering += block.size
        else:
            self.free(block.offset, block.size)
