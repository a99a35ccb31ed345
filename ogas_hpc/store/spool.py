"""Where each node's finished trajectories wait until a checkpoint counts them as done."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Set
from functools import lru_cache
from pathlib import Path

from ogas_hpc.domain import Array, State, Trajectory
from ogas_hpc.store.archive_writer import ArchiveWriter, Row
from ogas_hpc.store.entries import from_entry, to_entry
from ogas_hpc.store.shards import DamagedError, Shard, ShardWriter

SPOOL = "archive-spool"
"""The folder, and the purpose of an attempt that is sent only for the archive."""
_BLOCK, _FULL = 4 << 20, 1 << 30

log = logging.getLogger(__name__)


class SpoolWriter:
    """A buffer service's end."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self._writer: ShardWriter | None = None
        self._lock = threading.RLock()

    def add(self, trajectory: Trajectory) -> None:
        meta, blocks = to_entry(trajectory)
        with self._lock:
            if not self._writer:
                name = f"shard-{time.time_ns()}-{secrets.token_hex(4)}.zarr.zip"
                self._writer = ShardWriter(self.folder / name)
            self._writer.add(meta | {"shape": trajectory.frames.shape}, blocks)
            if self._writer.size >= _FULL:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            writer, self._writer = self._writer, None
            if writer:
                writer.close()


class SpoolReader:
    """The coordinator's end. A rollback uses a simulation's number again, so points count too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open = lru_cache(maxsize=8)(Shard)
        self._entries: dict[Path, list[State]] = {}
        self._places: dict[tuple[int, bytes], tuple[Path, int]] = {}

    def find(self, simulation: int, unit: Array) -> tuple[Path, int] | None:
        key = simulation, unit.tobytes()
        if key not in self._places:
            self._look()
        return self._places.get(key)

    def length(self, path: Path, index: int) -> int:
        return int(self._entries[path][index]["shape"][0])

    def copy(self, path: Path, index: int, row: Row, archive: ArchiveWriter) -> None:
        """Add what `find` found to an archive, a few frames at a time."""
        shard, shape = self._open(path), tuple(self._entries[path][index]["shape"])
        if archive.problem.mesh:
            archive.add_trajectory(row, from_entry(shard, index))
        else:
            step = max(1, _BLOCK // (4 * math.prod(shape[1:])))
            archive.add(
                row, shape, (shard.read(index, t, t + step) for t in range(0, shape[0], step))
            )

    def discard(self, ended: Set[int]) -> None:
        """Delete the files that hold only simulations among `ended`."""
        self._open.cache_clear()
        self._look()
        for path, entries in list(self._entries.items()):
            if entries and all(entry["simulation"] in ended for entry in entries):
                path.unlink(missing_ok=True)
                del self._entries[path]
        self._places = {key: at for key, at in self._places.items() if key[0] not in ended}

    def clear_partials(self) -> None:
        """Call this before any writer starts."""
        for partial in self._folder.glob(".*.partial"):
            partial.unlink(missing_ok=True)

    def _look(self) -> None:
        for path in sorted(set(self._folder.glob("*.zarr.zip")) - self._entries.keys()):
            try:
                self._entries[path] = self._open(path).entries
            except DamagedError as error:
                log.warning("%s is damaged: %s", error.path, error.cause)
                self._entries[path] = []
            for index, entry in enumerate(self._entries[path]):
                self._places[entry["simulation"], entry["unit"].tobytes()] = path, index
