"""Filling a new buffer from the tables and shards that `saving` wrote."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ogas_hpc.buffer.arena import footprint
from ogas_hpc.buffer.holdings import Holdings, Run, chain, frame_size
from ogas_hpc.domain import TRAINING, Array, Attempt, Shape, State
from ogas_hpc.store.shards import DamagedError, Shard

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Row:
    """What a table says about an attempt."""

    attempt: Attempt
    tag: int
    first: int
    frames: int
    seen: Array
    saved: bool
    shards: tuple[str, ...]


@dataclass
class _Entry:
    """An attempt's frames in a shard, from `first` to its end."""

    shard: Shard
    index: int
    first: int
    shape: Shape
    block_bytes: int
    mesh: int
    ends: list[int]
    """The frame at which each mesh gives way to the next."""

    def blocks(self, row: _Row) -> Iterator[range | int]:
        """Ranges of frames, each behind the number of its mesh if that is new."""
        step, start = max(1, self.block_bytes // frame_size(self.shape)), max(self.first, row.first)
        for number, end in enumerate(self.ends or [row.frames]):
            if self.mesh and start < end:
                yield number
            yield from (range(at, min(at + step, end)) for at in range(start, end, step))
            start = max(start, end)

    def size(self, row: _Row) -> int:
        frame = frame_size(self.shape)
        sizes = (
            len(b) * frame if isinstance(b, range) else 4 * self.mesh for b in self.blocks(row)
        )
        return sum(map(footprint, sizes))

    def read(self, block: range | int) -> Array:
        if isinstance(block, range):
            return self.shard.read(self.index, block.start - self.first, block.stop - self.first)
        return self.shard.read(self.index + 1, block, block + 1)


def restore(
    holdings: Holdings,
    folder: Path,
    tables: Sequence[State],
    done: Callable[[Attempt], bool],
    node: int,
    nodes: int,
    block_bytes: int,
) -> list[int]:
    """Load this node's share of `tables`, and return the simulations to run again."""
    if len(tables) == nodes:
        share = list(_rows(tables[node]))
    else:
        share = [row for table in tables for row in _rows(table)][node::nodes]
    rows = [row for row in share if done(row.attempt)]
    with ExitStack() as files:
        found = _find(folder, rows, files, block_bytes)
        lost = {row for row in rows if row.saved and row not in found}
        fitting = _fit(found, holdings.capacity)
        for row in rows:
            try:
                if row in fitting:
                    _load(holdings, row, found[row])
            except DamagedError as error:
                logger.warning("%s is damaged: %s", error.path, error.cause)
                holdings.remove(holdings.runs[row.attempt.simulation])
                lost.add(row)
    absent = [row for row in rows if row.attempt.simulation not in holdings.runs]
    if holdings.runs:  # An empty buffer needs even the seen ones, or training might never go on.
        absent = [row for row in absent if row in lost or not row.seen.all()]
    return sorted(row.attempt.simulation for row in absent)


def _rows(table: State) -> Iterator[_Row]:
    at, shards = 0, tuple(table["shards"])
    for simulation, number, tag, first, frames, windows, saved in table["attempts"].tolist():
        seen = table["seen"][at : at + windows]
        yield _Row(Attempt(TRAINING, simulation, number), tag, first, frames, seen, saved, shards)
        at += windows


def _find(folder: Path, rows: list[_Row], files: ExitStack, block_bytes: int) -> dict[_Row, _Entry]:
    """For each row, an entry that has some of its windows and all the unseen ones."""
    places = defaultdict(list)
    for name in sorted(set().union(*{row.shards for row in rows})):
        try:
            shard = files.enter_context(closing(Shard(folder / name)))
        except DamagedError as error:
            logger.warning("%s cannot be read: %s", error.path, error.cause)
            continue
        for index in shard.entries[-1]["whole"]:
            places[shard.entries[index]["tag"]].append((shard, index))
    found = {}
    for row in rows:
        for shard, index in places[row.tag]:
            meta = shard.entries[index]
            skipped = max(0, meta["first"] - row.first)
            if skipped < len(row.seen) and row.seen[:skipped].all():
                shape, meshes = tuple(meta["shape"]), (meta.get("mesh", 0), meta.get("ends", []))
                found[row] = _Entry(shard, index, meta["first"], shape, block_bytes, *meshes)
                break
    return found


def _fit(found: dict[_Row, _Entry], room: int) -> set[_Row]:
    """Give room to attempts with unseen windows first, and to the newest first."""
    fitting = set()
    for row in sorted(found, key=lambda row: (bool(row.seen.all()), -row.attempt.simulation)):
        if (size := found[row].size(row)) <= room:
            fitting.add(row)
            room -= size
    return fitting


def _load(holdings: Holdings, row: _Row, entry: _Entry) -> None:
    first = max(entry.first, row.first)
    unit = entry.shard.entries[entry.index]["unit"].tobytes()
    shard = entry.shard.path.name
    run = Run(row.attempt, unit, entry.shape, entry.mesh, frames=first, shard=shard, tag=row.tag)
    holdings.begin(run)
    for block in entry.blocks(row):
        frames = entry.read(block)
        size = footprint(frames.nbytes)
        offset = holdings.allocate(size)
        assert offset is not None
        holdings.arena.memory[offset : offset + frames.nbytes] = frames.data.cast("B")
        holdings.append(run, offset, size, len(block) if isinstance(block, range) else 0)
    holdings.finish(run)
    keys = np.concatenate([block.key + np.arange(block.windows) for block in chain(run.front)])
    holdings.see(keys[row.seen[first - row.first :]])
