"""Output files, as named arrays on a grid or at the points of a mesh."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ogas_hpc.config.base import suggest
from ogas_hpc.config.program import VOLUME, ProgramSettings
from ogas_hpc.domain import Array, CampaignError
from ogas_hpc.solvers import openfoam
from ogas_hpc.solvers.cells import cell_sizes, point_sizes
from ogas_hpc.solvers.columns import read_columns
from ogas_hpc.solvers.errors import SimulationError, malformed

_FORMATS = {
    ".npy": "npy", ".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5", ".vtk": "vtk", ".vtu": "vtk",
    ".csv": "csv", ".tsv": "csv", ".txt": "csv", ".dat": "csv", "": "openfoam", ".gz": "openfoam",
}  # fmt: skip
_LIBRARIES = {"hdf5": "h5py", "vtk": "meshio"}
_COMPONENTS = {"x": 0, "y": 1, "z": 2} | {str(index): index for index in range(9)}
_Fields: TypeAlias = dict[str, Callable[[str | None], Array]]
"""Each reads a field or, given a key of `_COMPONENTS`, that component of it."""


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


def component_of(name: str, mark: str = ".") -> tuple[str, int | None]:
    """("U", 1) for "U.y" or "U.1". Any other name is whole."""
    vector, _, part = name.rpartition(mark)
    return (vector, _COMPONENTS[part]) if vector and part in _COMPONENTS else (name, None)


def on_grid(positions: Array) -> Array:
    """Rows of a rectilinear grid in any order, to their indices as an array of its shape."""
    if not np.isfinite(positions).all():
        raise ValueError("a coordinate is not finite; give every place one")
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
    cause = f"its {len(positions)} places do not fill a rectilinear grid once each"
    raise ValueError(f"{cause}; if they are a mesh, set program.mesh = true")


class Reader:
    """Reads the frames of one case."""

    def __init__(self, settings: ProgramSettings, case: Path) -> None:
        self._settings, self._case = settings, case
        self._formats = [format_of(pattern) for pattern in settings.output]
        self._needed = list(dict.fromkeys([*settings.fields, *settings.mesh_fields]))
        optional = [VOLUME] if settings.mesh and not settings.weights else []
        self._wanted = list(dict.fromkeys([*self._needed, *optional]))

    def read(self, files: Sequence[Path]) -> dict[str, Array]:
        """`files` has one for each pattern of `program.output`."""
        found: dict[str, Array] = {}
        offered: list[str] = []
        for output, file in enumerate(files):
            try:
                fields = self._open(output, file)
                offered += fields
                for name in self._wanted:
                    vector, _ = component_of(name)
                    if name in fields:
                        found[name] = fields[name](None)
                    elif vector in fields:
                        found[name] = _component(fields[vector], name)
            except Exception as error:  # Each library has its own.
                cause = f"{os.path.relpath(file, self._case)} cannot be read: {error}"
                raise SimulationError("shape", cause) from error
        for name in self._needed:
            if name not in found:
                raise malformed(f'the output has no field "{name}"', suggest(name, offered))
        return {name: found[name] for name in self._wanted if name in found}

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
                return _vtk_mesh(file, self._settings) if self._settings.mesh else _vtk(file)
            case "csv":
                return self._csv(file)
        values = openfoam.field(file, self._cells.size)
        return {file.name.removesuffix(".gz"): partial(_placed, values, self._cells)}

    def _npy(self, index: int, file: Path) -> _Fields:
        """The file names nothing: it holds one of the fields or, if it is alone, all."""
        names, values = self._needed, np.load(file)
        if len(names) == len(self._formats):
            names, values = [names[index]], values if len(values) == 1 else values[None]
        elif len(self._formats) > 1 or len(values) != len(names):
            cause = f"its shape is {values.shape}, for {len(names)} program.fields"
            raise ValueError(f"{cause}; name one for each file, or each index of its first axis")
        return {name: partial(_stored, values, at) for at, name in enumerate(names)}

    def _csv(self, file: Path) -> _Fields:
        coordinates = self._settings.coordinates
        if self._settings.mesh:
            others = [name for name in self._wanted if name not in coordinates]
            columns = read_columns(file, coordinates, others)
            return {name: partial(_placed, each, slice(None)) for name, each in columns.items()}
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
        folder = self._case / "constant" / "polyMesh"
        if self._settings.mesh:
            return np.arange(openfoam.cell_count(folder))
        return on_grid(openfoam.cell_centres(folder))


def _component(read: Callable[[str | None], Array], name: str) -> Array:
    try:
        return read(name[-1])
    except IndexError:
        raise ValueError(f'its vector has no component "{name}"; correct the field') from None


def _hdf5(file: Path) -> _Fields:
    import h5py

    def read(name: str, component: str | None) -> Array:
        with h5py.File(file, locking=False) as opened:
            return _stored(opened, name, component)

    names: list[str] = []
    with h5py.File(file, locking=False) as opened:
        opened.visit(names.append)
    return {f"{root}{name}": partial(read, name) for name in names for root in ("", "/")}


def read_vtk(file: Path) -> Any:
    """Not by `meshio.read`, which prints its cause and exits."""
    import meshio

    try:
        return (meshio.vtu if file.suffix.lower() == ".vtu" else meshio.vtk).read(str(file))
    except meshio.ReadError as error:
        cause = f"it is not a whole {file.suffix} file" + f" ({error})" * bool(str(error))
        raise ValueError(f"{cause}; see whether ParaView opens it, and save it again") from error


def _vtk(file: Path) -> _Fields:
    mesh = read_vtk(file)

    def at_points(name: str, component: str | None) -> Array:
        return _placed(mesh.point_data[name], on_grid(mesh.points), component)

    def in_cells(name: str, component: str | None) -> Array:
        centres = [mesh.points[block.data].mean(axis=1, dtype=float) for block in mesh.cells]
        rows = on_grid(np.concatenate(centres))
        return _placed(np.concatenate(mesh.cell_data[name]), rows, component)

    # Where there are both, the points' values were interpolated from the cells'.
    fields: _Fields = {name: partial(at_points, name) for name in mesh.point_data}
    return fields | {name: partial(in_cells, name) for name in mesh.cell_data}


def _vtk_mesh(file: Path, settings: ProgramSettings) -> _Fields:
    mesh = read_vtk(file)
    arrays = vtk_arrays(mesh, lies_in_cells(mesh, settings.fields), sized=not settings.weights)
    elsewhere = {*mesh.point_data, *mesh.cell_data} - arrays.keys()
    for name in (*settings.fields, *settings.mesh_fields):
        if name not in arrays and elsewhere & {name, component_of(name)[0]}:
            cause = f'of "{settings.fields[0]}" and "{name}", one is cell data and one point data'
            raise ValueError(f"{cause}; write both alike, or leave one out")
    return {name: partial(_placed, values, slice(None)) for name, values in arrays.items()}


def lies_in_cells(mesh: Any, names: Sequence[str]) -> bool:
    """Whether the first of these fields that a meshio mesh has belongs to its cells."""
    spellings = (each for name in names for each in (name, component_of(name)[0]))
    found = (name for name in spellings if name in mesh.cell_data or name in mesh.point_data)
    return next(found, None) in mesh.cell_data


def vtk_arrays(mesh: Any, in_cells: bool, *, sized: bool) -> dict[str, Array]:
    """Those of a meshio mesh's cells or points, with `x`, `y`, `z` and, if `sized`, `volume`."""
    if in_cells:
        arrays = {name: np.concatenate(blocks) for name, blocks in mesh.cell_data.items()}
        centres = [mesh.points[block.data].mean(axis=1, dtype=float) for block in mesh.cells]
        places = np.concatenate(centres)
    else:
        arrays, places = mesh.point_data, mesh.points
    arrays = dict(zip("xyz", places.T, strict=False)) | arrays
    if sized and VOLUME not in arrays and any(block.type != "vertex" for block in mesh.cells):
        arrays[VOLUME] = np.concatenate(cell_sizes(mesh)) if in_cells else point_sizes(mesh)
    return arrays


def _stored(arrays: Any, key: str | int, component: str | None) -> Array:
    values = arrays[key]
    if component is None:
        return np.asarray(values)
    # Only its length tells an axis of components from one of the grid.
    most = 9 if component.isdigit() else 3
    if values.ndim < 2 or values.shape[-1] > most:
        cause = f'"{key}" has shape {values.shape}, so it is no vector to take .{component} from'
        raise ValueError(f"{cause}; name it whole, or save up to {most} components on a last axis")
    return np.asarray(values[..., _COMPONENTS[component]])


def _placed(values: Array, rows: Array | slice, component: str | None) -> Array:
    columns = values.reshape(len(values), -1)
    if component is None and columns.shape[1] > 1:
        raise ValueError("a vector was asked for whole; list its components, as in U.x and U.y")
    return columns[rows, _COMPONENTS[component or "0"]]
