"""Held-out sets: a folder of shards that several campaigns may read and extend at once."""

import logging
import secrets
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ogas_hpc.domain import Array, CampaignError, State, Trajectory
from ogas_hpc.store.damage import DamagedError
from ogas_hpc.store.entries import from_entry, to_entry
from ogas_hpc.store.files import partial_name, publish
from ogas_hpc.store.layout import Packed
from ogas_hpc.store.parts import Part, write_part
from ogas_hpc.store.shards import Shard, ShardWriter

_LEFT_BEHIND = 7 * 24 * 3600
"""Seconds after which an unfinished shard's writer is taken for dead."""

log = logging.getLogger(__name__)


class HeldOut:
    """One set. A shard is closed at `full` bytes; one flushed below `small` is added to later."""

    def __init__(self, folder: Path, *, small: int = 32 << 20, full: int = 1 << 30) -> None:
        self.folder, self._small, self._full = folder, small, full
        self._lock = threading.Lock()
        self._writer: ShardWriter | None = None
        self._unfilled: Path | None = None
        self._checked: dict[Path, tuple[tuple[int, ...], list[State]]] = {}

    def claim(self, fingerprint: State) -> None:
        """Create the set, or make sure that it was made for the same `fingerprint`."""
        path = self.folder / "problem.zarr"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            partial = partial_name(path)
            try:
                write_part(self.folder, partial.name, fingerprint)
                publish(partial, path)  # Of several such renames, only the first succeeds.
            except OSError:
                shutil.rmtree(partial, ignore_errors=True)
                if not path.exists():
                    raise
        stored = Part(path).read()
        if keys := [k for k in stored | fingerprint if _differ(stored.get(k), fingerprint.get(k))]:
            raise CampaignError(
                f"this held-out set was made for another problem: they differ in {', '.join(keys)}",
                "give this campaign another folder for the set, or undo the change",
                file=self.folder,
            )
        for partial in self.folder.glob(".shard-*.partial"):
            with suppress(OSError):  # The set may be a colleague's, and read-only.
                if time.time() - partial.stat().st_mtime > _LEFT_BEHIND:
                    partial.unlink()

    def add(self, trajectory: Trajectory) -> None:
        self._add(*to_entry(trajectory))

    def add_failure(self, simulation: int, unit: Array, cause: str) -> None:
        self._add({"simulation": int(simulation), "unit": unit.copy(), "failure": cause}, [])

    def flush(self) -> None:
        """Put all that was added on the disk, where readers see it."""
        with self._lock:
            self._close_shard()

    def ended(self) -> tuple[set[int], set[int]]:
        """The simulations that are done, and those that only failed. New shards are verified."""
        entries = [entry for path in self._paths() for entry in self._whole_entries(path)]
        done = {entry["simulation"] for entry in entries if "failure" not in entry}
        return done, {entry["simulation"] for entry in entries} - done

    def visible(self, count: int) -> int:
        """How many done simulations below `count` this node sees. It reads no frames."""
        return sum(simulation < count for simulation in self._copies(Shard))

    def trajectories(
        self, count: int | None = None, rank: int = 0, ranks: int = 1
    ) -> Iterator[Trajectory]:
        """This rank's share of the simulations below `count`, each once, in order.

        The arrays of a large run on a mesh are `LazyRows`.
        """
        open_shard = lru_cache(maxsize=16)(Shard)
        copies = self._copies(open_shard)
        # Shares go by number, so that they stay disjoint when nodes see different files.
        for simulation in sorted(copies):
            wanted = simulation % ranks == rank and (count is None or simulation < count)
            if wanted and (trajectory := _first_whole(copies[simulation], open_shard)):
                yield trajectory

    def _copies(self, open_shard: Callable[[Path], Shard]) -> dict[int, list[tuple[Path, int]]]:
        copies = defaultdict(list)
        for path in self._paths():
            try:
                for index, entry in enumerate(open_shard(path).entries):
                    if "failure" not in entry:
                        copies[entry["simulation"]].append((path, index))
            except DamagedError as error:
                _report(error)
        return copies

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob("shard-*.zarr.zip"))

    def _whole_entries(self, path: Path) -> list[State]:
        status = path.stat()
        version = (status.st_ino, status.st_size, status.st_mtime_ns)
        if path not in self._checked or self._checked[path][0] != version:
            try:
                shard = Shard(path)
                shard.verify()
                self._checked[path] = (version, shard.entries)
            except DamagedError as error:
                _report(error)
                self._checked[path] = (version, [])
        return self._checked[path][1]

    def _add(self, meta: State, blocks: Iterable[Array]) -> None:
        with self._lock:
            writer = self._writer = self._writer or self._open_shard()
            try:
                writer.add(meta, blocks)
            except BaseException:
                self._writer = None
                writer.abandon()
                raise
            if writer.size >= self._full:
                self._close_shard()

    def _open_shard(self) -> ShardWriter:
        """Replace our last shard with a longer one while it is small, to keep files few."""
        if self._unfilled:
            with suppress(DamagedError):  # `ended` names it.
                old = Shard(self._unfilled)
                entries = [(meta, [old.read(index)]) for index, meta in enumerate(old.entries)]
                writer = ShardWriter(old.path)
                for meta, blocks in entries:
                    writer.add(meta, blocks)
                return writer
        # Names sort by age, so that a later duplicate does not displace the first copy.
        return ShardWriter(self.folder / f"shard-{time.time_ns()}-{secrets.token_hex(4)}.zarr.zip")

    def _close_shard(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()
            self._unfilled = writer.path if writer.size < min(self._small, self._full) else None


def _first_whole(
    copies: list[tuple[Path, int]], open_shard: Callable[[Path], Shard]
) -> Trajectory | None:
    for path, index in copies:
        try:
            try:
                return from_entry(open_shard(path), index)
            except DamagedError:  # On NFS, an open shard goes stale when a longer one replaces it.
                return from_entry(Shard(path), index)
        except DamagedError as error:
            _report(error)
    return None


def _report(error: DamagedError) -> None:
    log.warning("held-out shard %s is damaged and left out: %s", error.path, error.cause)


def _differ(stored: object, given: object) -> bool:
    def contents(value: object) -> tuple[object, list[bytes]]:
        packed = Packed({"value": value})
        return packed.tree, [b"".join(pieces) for _, pieces in packed.files()]

    return contents(stored) != contents(given)
