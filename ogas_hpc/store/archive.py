"""Archives: whole trajectories and their points, as one Zarr group that xarray opens."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np
from xxhash import xxh3_64

from ogas_hpc.domain import Array, CampaignError, Choice, Point, Problem
from ogas_hpc.store.damage import DamagedError, reading
from ogas_hpc.store.layout import METADATA, group_attributes
from ogas_hpc.store.mesh_rows import Counts, MeshRow
from ogas_hpc.store.tiles import Tiles

VERSION = 1
ARCHIVE = "archive.zarr"
"""A campaign's own archive, in its directory."""
POINT = "point."
_COLUMNS = ("simulation", "length", "source", "start_time", "interval")


def is_archive(path: Path) -> bool:
    file = path / METADATA
    return file.is_file() and b'"format":"ogas_hpc.archive"' in file.read_bytes()


class Archive:
    """The rows that were committed when it was opened. It checks all that it reads."""

    def __init__(self, path: Path) -> None:
        import zarr  # Slow to import.

        self.path, file = path, path / METADATA
        with reading(file):
            attributes = group_attributes(file, file.read_bytes(), "archive", VERSION)
        self.problem = msgspec.json.decode(attributes["problem"], type=Problem)
        assert self.problem.shape
        self.tiles = Tiles(path / "frames", self.problem.shape, *attributes["tiles"])
        self.tables = {"frames": self.tiles}
        for name, (width, *sizes) in attributes.get("tables", {}).items():
            self.tables[name] = Tiles(path / name, (width,), *sizes)
        with reading(path, ValueError, RuntimeError):
            group: Any = zarr.open_group(path, mode="r")
            self.columns: dict[str, Array] = {
                name: group[name][:] for name in column_names(self.problem)
            }
        if columns_checksum(self.columns) != attributes["columns"]:
            raise DamagedError(path, "its list of simulations is missing or altered")
        self.checksum: str = attributes["checksum"]
        self.lengths: list[int] = self.columns["length"].tolist()
        self.extents = {"frames": self.lengths}
        """What each row takes of each table."""
        if self.problem.mesh:
            entries = [self._counts(row).entries for row in range(len(self))]
            self.extents = {name: [each[name] for each in entries] for name in self.tables}

    def __len__(self) -> int:
        return len(self.lengths)

    def point(self, row: int) -> Point:
        point = {}
        for name, kind in self.problem.space.parameters.items():
            value = self.columns[column_of(name)][row : row + 1].tolist()[0]
            if isinstance(kind, Choice):
                value = kind.options[np.array(kind.options).tolist().index(value)]
            point[name] = value
        return point

    def blocks(self, row: int, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        """The frames `[start:stop]` of a row, as read-only blocks of about 1 MiB."""
        times = range(self.lengths[row])[start:stop]
        return self.tiles.read(self.lengths, row, times.start, times.stop)

    def on_mesh(self, row: int) -> MeshRow:
        """A row of an archive of meshes, for which `blocks` is of no use."""
        assert self.problem.mesh

        def read(table: str, start: int, stop: int) -> Iterator[Array]:
            return self.tables[table].read(self.extents[table], row, start, stop)

        return MeshRow(self._counts(row), self.problem.mesh, read)

    def size(self, row: int) -> int:
        """In bytes."""
        tables = self.tables.items()
        return sum(4 * math.prod(tiles.shape) * self.extents[name][row] for name, tiles in tables)

    def _counts(self, row: int) -> Counts:
        return Counts(*(int(self.columns[name][row]) for name in Counts._fields))


def find_archive(path: Path) -> Archive:
    """Open an archive, or that of the campaign in `path`."""
    if (path / "campaign.json").exists():
        if not (path / ARCHIVE / METADATA).exists():
            fix = "a campaign keeps one, from its first checkpoint, if data.archive is true"
            raise CampaignError("this campaign has no archive", fix, file=path)
        return Archive(path / ARCHIVE)
    if not path.exists():
        raise CampaignError("there is no such archive", "correct the path", file=path)
    if not is_archive(path):
        raise CampaignError("this is not an archive", "make one of it with: ogas import", file=path)
    return Archive(path)


def column_of(parameter: str) -> str:
    return POINT + "".join(quote(c, safe="") if c in "/\\%\0" else c for c in parameter)


def column_names(problem: Problem) -> list[str]:
    on_meshes = Counts._fields[1:] if problem.mesh else ()
    return [*_COLUMNS, *map(column_of, problem.space.parameters), *on_meshes]


def columns_checksum(columns: dict[str, Array]) -> str:
    checksum = xxh3_64()
    for values in columns.values():
        if values.dtype.kind in "biuf":
            checksum.update(values.astype("<f8").tobytes())
        else:
            checksum.update("".join(f"{text}\n" for text in values).encode())
    return checksum.hexdigest()
