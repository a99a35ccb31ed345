"""Files of predictions. Each is written beside its name, and takes it only when whole."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ogas_hpc.domain import Array, CampaignError, Point, Problem
from ogas_hpc.shipping.cases import Case
from ogas_hpc.shipping.vtk import write_vtk
from ogas_hpc.solvers.readers import format_of
from ogas_hpc.store.files import partial_name, publish
from ogas_hpc.store.spreadsheet import write_csv

FIELDS = ("mean", "spread", "scatter", "lower", "upper")
_MARK = "ogas_prediction"


@dataclass(frozen=True, eq=False)
class Piece:
    """Predictions at consecutive points. Each array has a row for each."""

    first: int
    points: Sequence[Point]
    case: Case
    arrays: dict[str, Array]


@dataclass(frozen=True)
class Heading:
    problem: Problem
    about: dict[str, Any]
    rows: int | None
    """None for a lone point, whose arrays get no axis of rows."""


Writer: TypeAlias = Callable[[Path, Heading, Iterable[Piece]], list[Path]]


def rows_together(values: int) -> int:
    """Both a piece and a Zarr chunk of rows of so many values, so that each is written once."""
    return min(1024, max(1, 2**20 // max(1, values)))


def writer_of(file: Path) -> Writer:
    """Refuse an output that could not be written, before any work."""
    writers: dict[str, Writer] = {".npz": _npz, ".zarr": _zarr, ".vtu": _vtu, ".csv": _csv}
    if (suffix := file.suffix.lower()) not in writers:
        fix = f"end its name in one of {' '.join(writers)}"
        raise CampaignError("its kind is not known", fix, file=file)
    if not file.parent.is_dir():
        raise CampaignError("its folder does not exist", "make it first", file=file)
    if suffix == ".vtu":
        format_of(file.name)
    marks = file / "zarr.json"
    if file.is_dir() and not (marks.is_file() and _MARK in marks.read_text()):
        cause = "it is a folder that holds something other than predictions"
        raise CampaignError(cause, "choose another name", file=file)
    return writers[suffix]


def one_by_one(write: Writer) -> Writer:
    """A file for each point, where the format would stack their fields."""

    def each(file: Path, heading: Heading, pieces: Iterable[Piece]) -> list[Path]:
        lone = replace(heading, rows=None)
        named = ((_numbered(file, piece.first), replace(piece, first=0)) for piece in pieces)
        return [writer_of(name)(name, lone, [piece])[0] for name, piece in named]

    return each if write in (_npz, _zarr) else write


def _npz(file: Path, heading: Heading, pieces: Iterable[Piece]) -> list[Path]:
    arrays: dict[str, Any] = {}
    for piece in pieces:
        for name, rows in piece.arrays.items():
            if name not in arrays:
                arrays[name] = np.empty((heading.rows or 1, *rows.shape[1:]), rows.dtype)
            arrays[name][piece.first : piece.first + len(rows)] = rows
    arrays = {name: rows if heading.rows else rows[0] for name, rows in arrays.items()}
    with _whole(file) as partial, partial.open("wb") as stream:
        np.savez(stream, about=json.dumps(heading.about), **arrays)
    return [file]


def _zarr(file: Path, heading: Heading, pieces: Iterable[Piece]) -> list[Path]:
    import zarr

    with _whole(file) as partial:
        group = zarr.create_group(partial, attributes={_MARK: heading.about})
        arrays: dict[str, Any] = {}
        for piece in pieces:
            for name, rows in piece.arrays.items():
                shape = chunks = rows.shape[1:]
                if heading.rows:
                    count = min(heading.rows, rows_together(rows[0].size))
                    shape, chunks = (heading.rows, *shape), (count, *shape)
                if name not in arrays:
                    arrays[name] = group.create_array(
                        name, shape=shape, chunks=chunks, dtype=rows.dtype
                    )
                at = slice(piece.first, piece.first + len(rows)) if heading.rows else ...
                arrays[name][at] = rows if heading.rows else rows[0]
    return [file]


def _vtu(file: Path, heading: Heading, pieces: Iterable[Piece]) -> list[Path]:
    """A file for each point and frame, numbered so that ParaView opens them as a series."""
    files, steps = [], heading.about["steps"]
    for piece in pieces:
        for row, time in np.ndindex(len(piece.points), steps or 1):
            name = _numbered(file, piece.first + row) if heading.rows else file
            files.append(_numbered(name, time + 1) if steps else name)
            at = (row, time) if steps else row
            frames = {kind: piece.arrays[kind][at] for kind in FIELDS if kind in piece.arrays}
            with _whole(files[-1]) as partial:
                write_vtk(partial, frames, piece.case, heading.problem)
    return files


def _csv(file: Path, heading: Heading, pieces: Iterable[Piece]) -> list[Path]:
    with _whole(file) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        write_csv(stream, table(heading, pieces))
    return [file]


def table(heading: Heading, pieces: Iterable[Piece]) -> Iterator[list[Any]]:
    """A header, then the point and the quantities of each prediction."""
    about, header = heading.about, None
    for piece in pieces:
        arrays = piece.arrays
        for row, time in np.ndindex(len(piece.points), about["steps"] or 1):
            cells = [
                (f"{name}[{index}]", each) if isinstance(value, list) else (name, each)
                for name, value in piece.points[row].items()
                for index, each in enumerate(value if isinstance(value, list) else [value])
            ]
            cells += [("step", time + 1)] * bool(about["steps"])
            values = arrays["quantities"][row].reshape(-1, len(about["quantities"]))[time]
            cells += zip(about["quantities"], values.tolist(), strict=True)
            if about["band"] in about["quantities"]:
                cells += [
                    (f"{about['band']} {end}", arrays[end][row].item()) for end in FIELDS[-2:]
                ]
            if "guaranteed" in arrays:
                cells.append(("guaranteed", arrays["guaranteed"][row].item()))
            if not header:
                yield (header := [name for name, _ in cells])
            yield [value for _, value in cells]


def _numbered(file: Path, number: int) -> Path:
    return file.with_stem(f"{file.stem}_{number:04}")


@contextmanager
def _whole(file: Path) -> Iterator[Path]:
    partial = partial_name(file)
    try:
        yield partial
        if file.is_dir():
            shutil.rmtree(file)
        publish(partial, file)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)
