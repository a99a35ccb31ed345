"""Output files, as named arrays on a grid."""

import importlib.util
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ogas_hpc.config.base import suggest
from ogas_hpc.config.program import ProgramSettings
from ogas_hpc.domain import Array, CampaignError
from ogas_hpc.solvers import openfoam
from ogas_hpc.solvers.columns import read_columns
from ogas_hpc.solvers.errors import SimulationError, malformed

_FORMATS = {
    ".npy": "npy", ".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5", ".vtk": "vtk", ".vtu": "vtk",
    ".csv": "csv", ".tsv": "csv", ".txt": "csv", ".dat": "csv", "": "openfoam", ".gz": "openfoam",
}  # fmt: skip
_LIBRARIES = {"hdf5": "h5py", "vtk": "meshio"}
_COMPONENTS = {"x": 0, "y": 1, "z": 2} | {str(index): index for index in range(9)}
_Fields: TypeAlias = dict[str, Callable[[int | None], Array]]
"""Each reads a field or, given an index, that component of it."""


def format_of(pattern: str) -> str:
    """Refuse a format that is unknown, or whose library is missing."""
    suffix = Path(pattern).suffix.lower()
    in_time_folder = Path(pattern).parent.name == "{time}"  # As in 0.5/alpha.water
    if (name := _FORMATS.get(suffix, "openfoam" if in_time_folder else None)) is None:
        fix = f"use one of {' '.join(filter(None, _FORMATS))}, or an OpenFOAM field"
        raise CampaignError(f"no reader knows {suffix} files", fix, key="program.output")
    if name in _LIBRARIES and not importlib.util.find_spec(_LIBRARIES[name]):
        cause = f"{suffix} files are read by {_LIBRARIES[name]}, which is not installed"
        raise CampaignError(cause, f"pip install 'ogas-hpc[{name}]'", key="program.output")
    return name


def on_grid(positions: Array) -> Array:
    """Rows of a rectilinear grid in any order, to their indices as an array of its shape."""
    ranks = []
    for axis in np.asarray(positions, float).T:
        gaps = np.diff(ordered := np.sort(axis))
        # Rounding is small beside the widest cell or, along a flat axis, beside the coordinate.
        close = max(1e-4 * gaps.max(initial=0), 1e-12 * np.abs(axis).max())
        levels = ordered[np.r_[True, gaps > close]]
        if len(levels) > 1:
            ranks.append(np.searchsorted(levels, axis, "right") - 1)
    shape = [int(rank.max()) + 1 for rank in ranks]
    if ranks and np.prod(shape, dtype=float) == len(positions):
        rows = np.full(shape, -1)
        rows[tuple(ranks)] = np.arange(len(positions))
        if rows.min() >= 0:
            return rows
    raise ValueError(f"its {len(positions)} places do not fill a rectilinear grid once each")


class Reader:
    """Reads the frames of one case."""

    def __init__(self, settings: ProgramSettings, case: Path) -> None:
        self._settings, self._case = settings, case
        self._formats = [format_of(pattern) for pattern in settings.output]

    def read(self, files: Sequence[Path]) -> dict[str, Array]:
        """`files` has one for each pattern of `program.output`."""
        found: dict[str, Array] = {}
        offered: list[str] = []
        for index, file in enumerate(files):
            try:
                fields = self._open(index, file)
                offered += fields
                for name in self._settings.fields:
                    vector, _, part = name.rpartition(".")
                    if name in fields:
                        found[name] = fields[name](None)
                    elif vector in fields and part in _COMPONENTS:
                        found[name] = fields[vector](_COMPONENTS[part])
            except (Exception, SystemExit) as error:  # Each library has its own; meshio exits.
                cause = f"{file.relative_to(self._case)} cannot be read: {error}"
                raise SimulationError("shape", cause) from error
        for name in self._settings.fields:
            if name not in found:
                raise malformed(f'the output has no field "{name}"', suggest(name, offered))
        return {name: found[name] for name in self._settings.fields}

    def _open(self, index: int, file: Path) -> _Fields:
        match self._formats[index]:
            case "npy":
                return self._npy(index, file)
            case "npz":
                archive = np.load(file)
                return {name: partial(_stored, archive, name) for name in archive}
            case "hdf5":
                return _hdf5(file)
            case "vtk":
                return _vtk(file)
            case "csv":
                return self._csv(file)
        values = openfoam.field(file, self._cells.size)
        return {file.name.removesuffix(".gz"): partial(_placed, values, self._cells)}

    def _npy(self, index: int, file: Path) -> _Fields:
        """The file names nothing: it holds one of the fields or, if it is alone, all."""
        names, values = self._settings.fields, np.load(file)
        if len(names) == len(self._formats):
            names, values = [names[index]], values if len(values) == 1 else values[None]
        elif len(self._formats) > 1 or len(values) != len(names):
            raise ValueError(f"its shape is {values.shape}, for {len(names)} program.fields")
        return {name: partial(_stored, values, at) for at, name in enumerate(names)}

    def _csv(self, file: Path) -> _Fields:
        coordinates = self._settings.coordinates
        fields = self._settings.fields
        unasked = [] if coordinates else [name for name in "xy" if name not in fields]
        columns = read_columns(file, coordinates, [*fields, *unasked])
        levels = [len(np.unique(columns.pop(name))) for name in unasked if name in columns]
        rows_in_all = max(map(len, columns.values()), default=0)
        if len(levels) == 2 and min(levels) > 1 and rows_in_all % (levels[0] * levels[1]) == 0:
            raise ValueError('its x and y form a grid, so set program.coordinates = ["x", "y"]')
        places = [columns[name] for name in coordinates]
        rows = on_grid(np.stack(places, axis=1)) if places else slice(None)
        return {name: partial(_placed, values, rows) for name, values in columns.items()}

    @cached_property
    def _cells(self) -> Array:
        return on_grid(openfoam.cell_centres(self._case / "constant" / "polyMesh"))


def _hdf5(file: Path) -> _Fields:
    import h5py

    def read(name: str, component: int | None) -> Array:
        with h5py.File(file, locking=False) as opened:
            return _stored(opened, name, component)

    names: list[str] = []
    with h5py.File(file, locking=False) as opened:
        opened.visit(names.append)
    return {f"{root}{name}": partial(read, name) for name in names for root in ("", "/")}


def _vtk(file: Path) -> _Fields:
    import meshio

    mesh = meshio.read(file)

    def at_points(name: str, component: int | None) -> Array:
        return _placed(mesh.point_data[name], on_grid(mesh.points), component)

    def in_cells(name: str, component: int | None) -> Array:
        centres = [mesh.points[block.data].mean(axis=1, dtype=float) for block in mesh.cells]
        rows = on_grid(np.concatenate(centres))
        return _placed(np.concatenate(mesh.cell_data[name]), rows, component)

    # Where there are both, the points' values were interpolated from the cells'.
    fields: _Fields = {name: partial(at_points, name) for name in mesh.point_data}
    return fields | {name: partial(in_cells, name) for name in mesh.cell_data}


def _stored(arrays: Any, key: str | int, component: int | None) -> Array:
    return np.asarray(arrays[key] if component is None else arrays[key][..., component])


def _placed(values: Array, rows: Array | slice, component: int | None) -> Array:
    columns = values.reshape(len(values), -1)
    if component is None and columns.shape[1] > 1:
        raise ValueError("a vector was asked for whole; list its components, as in U.x and U.y")
    return columns[rows, component or 0]
