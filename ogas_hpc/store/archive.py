"""Archives: whole trajectories and their points, as one Zarr group that xarray opens."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np
from xxhash import xxh3_64

from ogas_hpc.domain import Array, CampaignError, Choice, Point, Problem, Real, Shape
from ogas_hpc.store.damage import DamagedError, reading
from ogas_hpc.store.files import sync, write_atomically
from ogas_hpc.store.layout import METADATA, group_attributes, group_metadata
from ogas_hpc.store.tiles import Tiles

VERSION = 1
ARCHIVE = "archive.zarr"
"""A campaign's own archive, in its directory."""
POINT = "point."
_COLUMNS = ("simulation", "length", "source", "start_time", "interval")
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
        with reading(path, ValueError, RuntimeError):
            group: Any = zarr.open_group(path, mode="r")
            self.columns: dict[str, Array] = {
                name: group[name][:] for name in _column_names(self.problem)
            }
        if _checksum(self.columns) != attributes["columns"]:
            raise DamagedError(path, "its list of simulations is missing or altered")
        self.checksum: str = attributes["checksum"]
        self.lengths: list[int] = self.columns["length"].tolist()

    def __len__(self) -> int:
        return len(self.lengths)

    def point(self, row: int) -> Point:
        point = {}
        for name, kind in self.problem.space.parameters.items():
            value = self.columns[_column(name)][row : row + 1].tolist()[0]
            if isinstance(kind, Choice):
                value = kind.options[np.array(kind.options).tolist().index(value)]
            point[name] = value
        return point

    def blocks(self, row: int, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        """The frames `[start:stop]` of a row, as read-only blocks of about 1 MiB."""
        times = range(self.lengths[row])[start:stop]
        return self.tiles.read(self.lengths, row, times.start, times.stop)


class ArchiveWriter:
    """An archive's one writer. A kill at any moment loses only what was not committed."""

    def __init__(self, path: Path, problem: Problem) -> None:
        self.path, self.problem = path, problem
        self._columns: dict[str, list[Any]] = {name: [] for name in _column_names(problem)}
        self._tiles: Tiles | None = None
        if (path / METADATA).exists():
            archive = Archive(path)
            self._tiles, self.problem = archive.tiles, archive.problem
            self._columns = {name: list(values) for name, values in archive.columns.items()}
        self.simulations, self._lengths = self._columns["simulation"], self._columns["length"]
        self._committed = len(self._lengths)

    def add(self, row: Row, shape: Shape, blocks: Iterable[Array]) -> None:
        """Add a trajectory of about `shape`, (time, channels, *grid). An error adds nothing."""
        self._tiles = self._tiles or Tiles.fitting(self.path / "frames", shape[1:], shape[0])
        length, point = self._tiles.write(self._lengths, blocks), row.point
        values: list[Any] = [row.simulation, length, row.source, row.start_time, row.interval]
        for name, kind in self.problem.space.parameters.items():
            if isinstance(kind, Choice):  # A column has one type, so mixed options become text.
                values.append(np.array(kind.options)[kind.options.index(point[name])])
            else:
                values.append(np.array(point[name], float if isinstance(kind, Real) else np.int64))
        for column, value in zip(self._columns.values(), values, strict=True):
            column.append(value)

    def commit(self) -> None:
        if self._tiles and len(self._lengths) > self._committed:
            self._tiles.seal(self._lengths, self._committed)
            self._write(self._files(self._tiles).items())
            sync(self.path.parent)

    def cut(self, rows: int) -> None:
        """Keep only the first `rows`, and clear away what a killed writer left."""
        if not self._tiles:
            return
        if rows < len(self._lengths):
            for column in self._columns.values():
                del column[rows:]
            self._committed = rows
            self._write(reversed(self._files(self._tiles).items()))
        self._tiles.seal(self._lengths, rows)
        for partial in [*self.path.glob(".*.partial"), *self.path.glob("*/.*.partial")]:
            partial.unlink()

    def _write(self, files: Iterable[tuple[str, bytes]]) -> None:
        for name, data in files:
            (self.path / name).parent.mkdir(exist_ok=True)
            write_atomically(self.path / name, data)
        self._committed = len(self._lengths)

    def _files(self, tiles: Tiles) -> dict[str, bytes]:
        """What has changed. The group's own file is last: it alone says how many rows count."""
        store: dict[str, Any] = {}
        problem = msgspec.structs.replace(self.problem, shape=tiles.shape)
        columns = {name: _as_array(values) for name, values in self._columns.items()}
        for name, values in columns.items():
            dimensions = ["simulation", f"{name}.index"][: values.ndim]
            _put_column(store, name, values, dimensions, self._committed)
        if len(problem.fields) == tiles.shape[0]:
            _put_column(store, "channel", _as_array(list(problem.fields)), ["channel"], 0)
        _put_frames(store, tiles, self._lengths)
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
            columns=_checksum(columns),
        )
        return files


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


def _column(parameter: str) -> str:
    return POINT + "".join(quote(c, safe="") if c in "/\\%\0" else c for c in parameter)


def _column_names(problem: Problem) -> list[str]:
    return [*_COLUMNS, *map(_column, problem.space.parameters)]


def _as_array(values: list[Any]) -> Array:
    array = np.array(values)
    return array.astype(np.dtypes.StringDType()) if array.dtype.kind == "U" else array


def _checksum(columns: dict[str, Array]) -> str:
    checksum = xxh3_64()
    for values in columns.values():
        if values.dtype.kind in "biuf":
            checksum.update(values.astype("<f8").tobytes())
        else:
            checksum.update("".join(f"{text}\n" for text in values).encode())
    return checksum.hexdigest()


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


def _put_frames(store: dict[str, Any], tiles: Tiles, lengths: list[int]) -> None:
    import zarr

    shape = (tiles.rows, tiles.chunks * tiles.frames, *tiles.shape)
    shards: Any = {"shape": shape, "index_location": "start"}
    zarr.create_array(
        store,
        name="frames",
        shape=(len(lengths), max(lengths, default=0), *tiles.shape),
        chunks=(1, tiles.frames, *tiles.shape),
        shards=shards,
        dtype="<f4",
        fill_value=np.nan,
        compressors=[{"name": "crc32c"}],
        dimension_names=["simulation", "time", "channel", *"xyz"[: len(tiles.shape) - 1]],
        **_STYLE,
    )
