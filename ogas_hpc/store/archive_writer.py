"""Adding rows to an archive, and cutting them from its end."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ogas_hpc.domain import Array, Choice, Point, Problem, Real, Shape, Trajectory
from ogas_hpc.store import mesh_rows
from ogas_hpc.store.archive import VERSION, Archive, column_names, column_of, columns_checksum
from ogas_hpc.store.files import sync, write_atomically
from ogas_hpc.store.layout import METADATA, group_metadata
from ogas_hpc.store.tiles import Tiles

_COLUMN_VALUES, _COLUMN_ROWS = 1 << 20, 1 << 16
"""The most in a chunk of a column."""
_STYLE: dict[str, Any] = {
    "chunk_key_encoding": {"name": "default", "separator": "."},
    "config": {"write_empty_chunks": True},
    "zarr_format": 3,
}


class Row(NamedTuple):
    """What is known of a trajectory, besides its frames."""

    simulation: int
    source: str
    point: Point
    start_time: float = math.nan
    interval: float = math.nan


class ArchiveWriter:
    """An archive's one writer. A kill at any moment loses only what was not committed."""

    def __init__(self, path: Path, problem: Problem) -> None:
        self.path, self.problem = path, problem
        self._columns: dict[str, list[Any]] = {name: [] for name in column_names(problem)}
        self._tables: dict[str, Tiles] = {}
        self._extents: defaultdict[str, list[int]] = defaultdict(list)
        if (path / METADATA).exists():
            archive = Archive(path)
            self._tables, self.problem = archive.tables, archive.problem
            self._extents |= archive.extents
            self._columns = {name: list(values) for name, values in archive.columns.items()}
        self.simulations = self._columns["simulation"]
        self._committed = len(self.simulations)

    def add(self, row: Row, shape: Shape, blocks: Iterable[Array]) -> None:
        """Add a trajectory of about `shape`, (time, channels, *grid). An error adds nothing."""
        if not self._tables:
            self._tables["frames"] = Tiles.fitting(self.path / "frames", shape[1:], shape[0])
        self._note(row, length=self._fill({"frames": blocks})["frames"])

    def add_trajectory(self, row: Row, trajectory: Trajectory) -> None:
        """On a mesh, `problem.mesh` must be known by now."""
        frames = trajectory.frames
        if not self.problem.mesh:
            self.add(row, frames.shape, [frames])
            return
        counts, blocks = mesh_rows.tables(trajectory)
        for name, width in mesh_rows.widths(frames.shape[1], self.problem.mesh).items():
            if name not in self._tables:
                self._tables[name] = Tiles.for_points(self.path / name, width, counts.entries[name])
        self._fill(blocks)
        self._note(row, **counts._asdict())

    def commit(self) -> None:
        if len(self.simulations) > self._committed:
            self._seal()
            self._write(self._files().items())
            sync(self.path.parent)

    def cut(self, rows: int) -> None:
        """Keep only the first `rows`, and clear away what a killed writer left."""
        if not self._tables:
            return
        if rows < len(self.simulations):
            for column in (*self._columns.values(), *self._extents.values()):
                del column[rows:]
            self._committed = rows
            self._write(reversed(self._files().items()))
        self._seal()
        for partial in [*self.path.glob(".*.partial"), *self.path.glob("*/.*.partial")]:
            partial.unlink()

    def _fill(self, blocks: Mapping[str, Iterable[Array]]) -> dict[str, int]:
        taken = {key: self._tables[key].write(self._extents[key], blocks[key]) for key in blocks}
        for name, extent in taken.items():
            self._extents[name].append(extent)
        return taken

    def _note(self, row: Row, **counts: int) -> None:
        values: dict[str, Any] = row._asdict() | counts
        for name, kind in self.problem.space.parameters.items():
            if isinstance(kind, Choice):  # A column has one type, so mixed options become text.
                value = np.array(kind.options)[kind.options.index(row.point[name])]
            else:
                value = np.array(row.point[name], float if isinstance(kind, Real) else np.int64)
            values[column_of(name)] = value
        for name in column_names(self.problem):
            self._columns.setdefault(name, []).append(values[name])

    def _seal(self) -> None:
        for name, tiles in self._tables.items():
            tiles.seal(self._extents[name], self._committed)

    def _write(self, files: Iterable[tuple[str, bytes]]) -> None:
        for name, data in files:
            (self.path / name).parent.mkdir(exist_ok=True)
            write_atomically(self.path / name, data)
        self._committed = len(self.simulations)

    def _files(self) -> dict[str, bytes]:
        """What has changed. The group's own file is last: it alone says how many rows count."""
        store: dict[str, Any] = {}
        tiles = self._tables["frames"]
        problem = msgspec.structs.replace(self.problem, shape=tiles.shape)
        columns = {name: _as_array(values) for name, values in self._columns.items()}
        for name, values in columns.items():
            dimensions = ["simulation", f"{name}.index"][: values.ndim]
            _put_column(store, name, values, dimensions, self._committed)
        if len(problem.fields) == tiles.shape[0]:
            _put_column(store, "channel", _as_array(list(problem.fields)), ["channel"], 0)
        for name, table in self._tables.items():
            axes = ["time", "channel", *"xyz"[: len(table.shape) - 1]]
            if problem.mesh:
                axes = [f"{name}.entry", "channel" if table is tiles else f"{name}.column"]
            _put_table(store, table, self._extents[name], axes)
        files = {name: bytes(data.to_bytes()) for name, data in store.items() if "/" in name}
        members = {
            name.partition("/")[0]: json.loads(data)
            for name, data in files.items()
            if name.endswith(METADATA)
        }
        files = dict(sorted(files.items(), key=lambda file: file[0].endswith(METADATA)))
        files[METADATA] = group_metadata(
            "archive",
            VERSION,
            members,
            problem=msgspec.json.encode(problem).decode(),
            tiles=[tiles.frames, tiles.chunks, tiles.rows],
            tables={
                name: [*table.shape, table.frames, table.chunks, table.rows]
                for name, table in self._tables.items()
                if table is not tiles
            },
            columns=columns_checksum(columns),
        )
        return files


def _as_array(values: list[Any]) -> Array:
    array = np.array(values)
    return array.astype(np.dtypes.StringDType()) if array.dtype.kind == "U" else array


def _put_column(
    store: dict[str, Any], name: str, values: Array, dimensions: list[str], first: int
) -> None:
    """Put a column's metadata into `store`, and its chunks from row `first` on."""
    import zarr

    rest = values.shape[1:]
    rows = min(_COLUMN_ROWS, _COLUMN_VALUES // max(rest, default=1))
    array = zarr.create_array(
        store,
        name=name,
        shape=values.shape,
        chunks=(rows, *rest),
        dtype=values.dtype,
        dimension_names=dimensions,
        **_STYLE,
    )
    start = first // rows * rows
    array[start:] = values[start:]


def _put_table(store: dict[str, Any], tiles: Tiles, lengths: list[int], axes: list[str]) -> None:
    import zarr

    shape = (tiles.rows, tiles.chunks * tiles.frames, *tiles.shape)
    shards: Any = {"shape": shape, "index_location": "start"}
    zarr.create_array(
        store,
        name=tiles.folder.name,
        shape=(len(lengths), max(lengths, default=0), *tiles.shape),
        chunks=(1, tiles.frames, *tiles.shape),
        shards=shards,
        dtype="<f4",
        fill_value=np.nan,
        compressors=[{"name": "crc32c"}],
        dimension_names=["simulation", *axes],
        **_STYLE,
    )
