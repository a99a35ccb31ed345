"""Saving a buffer bit by bit: frames go to shards once, and a table says which of them count.

A table has a row in `attempts` for each finished attempt that holds windows: its simulation, number
and tag, its first frame still held, its counts of frames and of windows, and whether a shard held
it. `seen` has a flag for each of those windows, and `shards` names the files to search.

A shard's entries are attempts' frames, each followed by one of its meshes if it has any. The last
entry lists those that eviction did not cut short.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import count
from pathlib import Path
from time import monotonic

import numpy as np

from ogas_hpc.buffer.holdings import Block, Holdings, Run, chain, frame_size
from ogas_hpc.buffer.keys import SEEN
from ogas_hpc.domain import Array, State
from ogas_hpc.store.shards import ShardWriter

MAX_SHARDS = 8


def shards_in_use(table: State) -> set[str]:
    """The shards that a table needs, including one that may still be on its way."""
    return set(table["shards"])


class Saver:
    """Holds the buffer's lock only for moments, and keeps no block from being evicted."""

    def __init__(self, holdings: Holdings, lock: threading.Lock) -> None:
        self._holdings, self._lock = holdings, lock
        self._executor = ThreadPoolExecutor(1, "shard")
        self._writing: dict[Future[None], str] = {}
        """The one write, if any, whose end has not been noted."""

    def save(self, folder: Path, name: str, patience: float) -> State:
        deadline = monotonic() + patience
        # What is seen after this moment is news to the weights that are saved beside the table.
        with self._lock:
            runs = self._holdings.runs.values()
            fronts = [front for run in runs if run.finished and (front := _first_frames(run))]
            states = self._holdings.keys.states.tobytes()
        fronts = [front for front in fronts if front.windows]
        self._wait(deadline)
        if not self._writing and (due := _due(fronts)):
            self._writing[self._executor.submit(self._write, folder / name, due)] = name
            self._wait(deadline)
        rows, held, shards = [], bytearray(), set(self._writing.values())
        for front in fronts:
            run, shard, windows = front.run, front.run.shard, 0
            for block in chain(front):
                held += states[block.key : block.key + block.windows]
                windows += block.windows
            names = run.attempt.simulation, run.attempt.number, run.tag
            rows.append((*names, front.first, run.frames, windows, shard is not None))
            if shard:
                shards.add(shard)
        return {
            "attempts": np.array(rows, np.int64).reshape(-1, 7),
            "seen": np.frombuffer(held, np.uint8) == SEEN,
            "shards": sorted(shards),
        }

    def _wait(self, deadline: float) -> None:
        for write in wait(self._writing, max(0, deadline - monotonic())).done:
            del self._writing[write]
            write.result()

    def _write(self, path: Path, runs: list[Run]) -> None:
        writer = ShardWriter(path)
        try:
            written: dict[int, Run] = {}
            numbers = count()
            for run in runs:
                while front := self._front(run):
                    index, end = next(numbers), writer.size + _size(front)
                    meta = {
                        "simulation": run.attempt.simulation,
                        "tag": run.tag,
                        "first": front.first,
                        "shape": run.shape,
                        "unit": np.frombuffer(run.unit),
                    }
                    if run.mesh:
                        ends = [block.first for block in chain(front) if not block.frames]
                        meta |= {"mesh": run.mesh, "ends": ends}
                    writer.add(meta, self._copies(front, meshes=False))
                    if run.mesh:
                        writer.add({"of": index}, self._copies(front, meshes=True))
                        next(numbers)
                    if writer.size == end:  # Or eviction cut it short: start again further on.
                        written[index] = run
                        break
            writer.add({"whole": list(written)}, [])
            writer.close()
        except BaseException:
            writer.abandon()
            raise
        for run in written.values():
            run.shard = path.name

    def _front(self, run: Run) -> Block | None:
        with self._lock:
            return _first_frames(run)

    def _copies(self, front: Block, *, meshes: bool) -> Iterator[Array]:
        shape = (front.run.mesh,) if meshes else front.run.shape
        for block in chain(front):
            if meshes == bool(block.frames):
                continue
            data = self._holdings.arena.copy(block.offset, (block.frames or 1) * frame_size(shape))
            if block.gone:  # Looked at after the copy, which may hold another block's frames.
                return
            yield np.frombuffer(data, np.float32).reshape(-1, *shape)


def _first_frames(run: Run) -> Block | None:
    """The run's front, unless that is a mesh whose frames have all gone."""
    return next((block for block in chain(run.front) if block.frames), None)


def _size(front: Block) -> int:
    run = front.run
    meshes = sum(not block.frames for block in chain(front)) if run.mesh else 0
    return (run.frames - front.first) * frame_size(run.shape) + 4 * run.mesh * meshes


def _due(fronts: list[Block]) -> list[Run]:
    """The runs that no shard holds, and those of the shards that are worth merging with them."""
    sizes: defaultdict[str | None, int] = defaultdict(int)
    for front in fronts:
        sizes[front.run.shard] += _size(front)
    total = sizes.pop(None, 0)
    # A shard joins only a write at least its size, so a frame is seldom written again.
    for shard in sorted(sizes, key=sizes.__getitem__):
        if sizes[shard] > total and len(sizes) + bool(total) <= MAX_SHARDS:
            break
        total += sizes.pop(shard)
    return [front.run for front in fronts if front.run.shard not in sizes]
