"""Runs that other programs stored, in HDF5 or Zarr. They are read a few frames at a time."""

import base64
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ogas_hpc.config.base import suggest
from ogas_hpc.domain import Array, CampaignError, Point, Shape
from ogas_hpc.store.archive import POINT

_BLOCK = 32 << 20
_TIMES, _TIME_GROUPS = ("time", "times", "t"), ("dimensions", "coordinates", "coords")
_UNEVEN = 0.1
_LETTERS = {
    "s": ("simulation", "sample", "run", "trajectory", "member", "case", "batch"),
    "t": ("time", "t", "step", "frame"),
    "c": ("channel", "component", "field", "variable"),
}
"""What xarray's users call these axes."""
_AXES_FIX = (
    "give --axes a letter for each axis, such as stxy: s for simulation, t for time, "
    "c for channel, and x, y, z for the grid"
)


@dataclass(frozen=True)
class Choices:
    """What the user says about files that do not describe themselves."""

    fields: Sequence[str] = ()
    parameters: Sequence[str] = ()
    axes: str = ""


@dataclass(frozen=True)
class _Field:
    name: str
    array: Any
    axes: str
    """A letter for each axis. The field does not vary along one that it lacks, or of size 1."""

    def size(self, letter: str) -> int:
        sizes = zip(self.axes, self.array.shape, strict=True)
        return math.prod(size for axis, size in sizes if axis == letter)

    def channels(self) -> list[str]:
        count = self.size("c")
        return [f"{self.name}[{i}]" for i in range(count)] if count > 1 else [self.name]

    def read(self, simulation: int, times: range, grid: Shape) -> Array:
        cuts = {"s": slice(simulation, simulation + 1), "t": slice(times.start, times.stop)}
        at = (cuts[a] if a in cuts and self.size(a) > 1 else slice(None) for a in self.axes)
        order = sorted(range(len(self.axes)), key=lambda i: "stcxyz".index(self.axes[i]))
        values = _decoded(self.array, tuple(at)).transpose(order)
        values = values.reshape(-1, self.size("c"), *map(self.size, "xyz"[: len(grid)]))
        return np.broadcast_to(values, (len(times), self.size("c"), *grid))


class Runs:
    """The simulations in one open file."""

    def __init__(self, group: Any, choices: Choices) -> None:
        well = "t0_fields" in group and "dimensions" in group
        self._fields = _well_fields(group, choices) if well else _plain_fields(group, choices)
        letters = set().union(*(field.axes for field in self._fields))
        self.count, self.length = self._size("s"), self._size("t")
        self.steady = self.length == 1
        self.channels = tuple(name for field in self._fields for name in field.channels())
        self.shape = (len(self.channels), *(self._size(a) for a in "xyz" if a in letters))
        if getattr(labels := group.get("channel"), "shape", ()) == self.shape[:1]:
            self.channels = tuple(_texts(labels))
        walls = group.get("boundary_conditions", {}) if well else {}
        kinds = {_texts(wall.attrs["bc_type"])[0].lower() for wall in walls.values()}
        self.periodic = kinds == {"periodic"}
        self.times = self._times(group)
        """Each simulation's first time and interval, or NaN."""
        names = choices.parameters or (_well_parameters(group) if well else _parameters(group))
        columns = {_short(name): self._column(group, name, well) for name in names}
        self.points: list[Point] = [
            {name: column[row] for name, column in columns.items()} for row in range(self.count)
        ]

    def blocks(self, simulation: int) -> Iterator[Array]:
        step = max(1, _BLOCK // (4 * math.prod(self.shape)))
        for start in range(0, self.length, step):
            times = range(start, min(start + step, self.length))
            parts = [field.read(simulation, times, self.shape[1:]) for field in self._fields]
            with np.errstate(over="ignore"):
                block = np.concatenate(parts, axis=1, dtype=np.float32)
            yield block

    def _size(self, letter: str) -> int:
        sizes = {field.name: field.size(letter) for field in self._fields}
        if len(set(sizes.values()) - {1}) > 1:
            cause = f"the fields differ in size along the axis {letter}: {sizes}"
            raise CampaignError(cause, "name fields of one shape, with --field")
        return max(sizes.values())

    def _times(self, group: Any) -> list[list[float]]:
        known = np.full((self.count, 2), np.nan)
        fitting = ((self.length,), (self.count, self.length))
        named = _time_axes(group)
        axis = next((each for each in named if each.shape in fitting), None)
        if named and axis is None and not self.steady:
            cause = f"it has times of shape {named[0].shape}, and {self.length} frames"
            raise CampaignError(cause, "check which of --axes is t")
        if "start_time" in group and "interval" in group:  # One of our own archives.
            known[:, 0], known[:, 1] = group["start_time"][()], group["interval"][()]
        elif axis is not None and axis.dtype.kind in "iuf" and not self.steady:
            times = np.asarray(axis[()], float)
            steps = np.diff(times)
            if (abs(steps - steps[..., :1]) > _UNEVEN * abs(steps[..., :1])).any():
                cause = "its frames are unevenly spaced in time, and a surrogate takes even steps"
                raise CampaignError(cause, "interpolate them to even times first")
            known[:, 0] = times[..., 0]
            known[:, 1] = np.ma.masked_invalid(steps).mean(axis=-1)
        return list(known.tolist())

    def _column(self, group: Any, name: str, well: bool) -> list[Any]:
        path = f"scalars/{name}" if well else name
        if path not in group and name not in group.attrs:
            cause = f'it has no array or attribute "{name}"'
            known = [*_arrays(group), *group.attrs]
            raise CampaignError(cause, suggest(name, known), key="--parameter")
        values = np.asarray(group[path][()] if path in group else group.attrs[name])
        if values.dtype == np.float32:  # As it was typed: 0.1, and not 0.10000000149.
            values = values.astype(str).astype(float)
        if values.size == 1 or (self.count == 1 and values.ndim == 1):
            values = np.stack([values] * self.count)
        if len(values) != self.count or values.ndim > 2:
            cause = f'"{name}" has shape {values.shape}, for {self.count} simulations'
            raise CampaignError(cause, "name one with a row for each", key="--parameter")
        if values.shape[1:] == (1,):
            values = values[:, 0]
        return list(values.tolist()) if values.dtype.kind in "biuf" else _texts(values)


@contextmanager
def open_runs(path: Path, choices: Choices) -> Iterator[Runs]:
    try:
        with _group(path) as group:
            try:
                runs = Runs(group, choices)
            except KeyError as error:
                cause = f"it lacks something that its layout needs: {error}"
                raise CampaignError(cause, "complete the file, or name another") from error
            yield runs
    except CampaignError as error:
        error.file = error.file or path
        raise


def files_in(path: Path) -> list[Path]:
    """A file or a Zarr group stands for itself, and another folder for those in it."""
    if path.is_file() or _is_zarr(path):
        return [path]
    if not path.exists():
        raise CampaignError("there is no such file", "correct the path", file=path)
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    found = [e for e in entries if e.suffix.lower() in (".h5", ".hdf5", ".nc") or _is_zarr(e)]
    if not found:
        fix = "name the files, or the folder that has them"
        raise CampaignError("it holds no .h5, .hdf5 or .nc file and no Zarr group", fix, file=path)
    return found


def _is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / name).exists() for name in ("zarr.json", ".zgroup"))


@contextmanager
def _group(path: Path) -> Iterator[Any]:
    if _is_zarr(path):
        import zarr

        if not isinstance(group := zarr.open(path, mode="r"), zarr.Group):
            raise CampaignError("it is one array", "name the group around it, and this in --field")
        yield group
        return
    try:
        import h5py
    except ImportError:
        raise CampaignError("HDF5 needs h5py", "pip install 'ogas-hpc[hdf5]'") from None
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise CampaignError(f"it cannot be read as HDF5: {error}", "name a whole file") from None
    with file:
        yield file


def _decoded(array: Any, at: tuple[slice, ...]) -> Array:
    """Some of an array, with the packing and the fill value that netCDF and xarray use undone."""
    try:
        values, attributes = np.asarray(array[at]), array.attrs
    except (OSError, ValueError, RuntimeError) as error:
        raise CampaignError(f"it is damaged: {error}", "restore it from a copy") from error
    fill = array.fill_value if "_ARRAY_DIMENSIONS" in attributes else attributes.get("_FillValue")
    if isinstance(fill, str):  # As xarray writes a float in Zarr 3.
        fill = np.frombuffer(base64.b64decode(fill), "<f8").astype(values.dtype)
    if fill is not None and not ("_ARRAY_DIMENSIONS" in attributes and fill == 0):
        values = np.where(values == fill, np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        values = values * attributes.get("scale_factor", 1.0) + attributes.get("add_offset", 0.0)
    return values


def _texts(values: Any) -> list[str]:
    listed: Any = (
        [] if values is None else np.ravel(values[()] if hasattr(values, "attrs") else values)
    )
    return [text.decode() if isinstance(text, bytes) else str(text) for text in listed]


def _short(name: str) -> str:
    return name.rpartition("/")[2].removeprefix(POINT)


def _arrays(group: Any) -> dict[str, Any]:
    return {name: group[name] for name in sorted(group) if hasattr(group[name], "shape")}


def _time_axes(group: Any) -> list[Any]:
    """Arrays of several times, at the top or in a group such as `dimensions`. `T` is a field."""
    holders = [group, *(group[name] for name in sorted(group) if name.lower() in _TIME_GROUPS)]
    arrays = (
        item for each in holders if not hasattr(each, "shape") for item in _arrays(each).items()
    )
    return [
        array
        for name, array in arrays
        if name.lower() in _TIMES and 0 < array.ndim < 3 and array.size > 1 and name != "T"
    ]


def _dimensions(array: Any) -> list[str]:
    """As xarray names them in Zarr 3, Zarr 2 and netCDF 4. Empty if it does not."""
    if hasattr(array, "dims"):
        names = [
            axis[0].name.rpartition("/")[2] if len(axis) else axis.label for axis in array.dims
        ]
    else:
        names = getattr(array.metadata, "dimension_names", []) or array.attrs.get(
            "_ARRAY_DIMENSIONS", []
        )
    return [name.lower() for name in names] if all(names) else []


def _letters(dimensions: list[str]) -> str:
    grid = itertools.chain("xyz", itertools.repeat("?"))
    known = {word: letter for letter, words in _LETTERS.items() for word in words}
    return "".join(known.get(name.removesuffix("s")) or next(grid) for name in dimensions)


def _plain_fields(group: Any, choices: Choices) -> list[_Field]:
    arrays = _arrays(group)
    rank = len(choices.axes) or max((array.ndim for array in arrays.values()), default=0)
    largest = [name for name, array in arrays.items() if array.ndim == rank]
    if "c" in choices.axes and largest:  # Scalar fields beside a vector.
        shape = zip(choices.axes, arrays[largest[0]].shape, strict=True)
        scalar = tuple(size for axis, size in shape if axis != "c")
        largest += [name for name, array in arrays.items() if array.shape == scalar]
    names = choices.fields or [name for name in largest if name not in choices.parameters]
    if not names:
        listed = {name: array.shape for name, array in arrays.items()} or list(group)
        cause = f"no field is found among {listed!s:.300}"
        raise CampaignError(cause, "name each with --field, as in group/u, and check --axes")
    fields: list[_Field] = []
    for name in names:
        if not hasattr(array := group.get(name), "shape"):
            raise CampaignError(f'it has no array "{name}"', suggest(name, arrays), key="--field")
        if array.dtype.kind not in "biuf":
            cause = f'"{name}" has the type {array.dtype}'
            raise CampaignError(cause, "name real fields; a complex one is two", key="--field")
        axes = choices.axes or _letters(_dimensions(array))
        axes = axes.replace("c", "") if array.ndim == len(axes) - 1 else axes
        letters = "".join(sorted(axes.replace("c", "")))
        understood = letters.removeprefix("s").removeprefix("t") in ("x", "xy", "xyz")
        # Named axes may still hide the simulations or the time under a name that we do not know.
        sure = choices.axes or ("t" in axes and "s" in axes)
        if len(axes) != array.ndim or not (understood and sure):
            cause = f'it is unclear what the axes of "{name}", {array.shape}, stand for'
            raise CampaignError(cause, _AXES_FIX)
        if not choices.axes and fields and _dimensions(array) != _dimensions(fields[0].array):
            cause = f'"{name}" and "{fields[0].name}" have different axes'
            raise CampaignError(cause, "name fields with the same axes, with --field")
        fields.append(_Field(_short(name), array, axes))
    return fields


def _parameters(group: Any) -> list[str]:
    """Our own archives' points, or the variables that have one value for each simulation."""
    arrays = _arrays(group)
    return [name for name in arrays if name.startswith(POINT)] or [
        name
        for name, array in arrays.items()
        if _letters(names := _dimensions(array)) == "s" and names != [name.lower()]
    ]


def _well_fields(group: Any, choices: Choices) -> list[_Field]:
    grid, fields = "xyz"[: int(group.attrs["n_spatial_dims"])], {}
    for order in range(3):
        tensors = group.get(f"t{order}_fields")
        for name in _texts(tensors.attrs["field_names"]) if tensors is not None else ():
            array, flags = tensors[name], tensors[name].attrs
            leading = "s" * bool(flags["sample_varying"]) + "t" * bool(flags["time_varying"])
            axes = leading + grid
            if array.ndim < len(axes) + order and not all(flags["dim_varying"]):
                axes = leading + "".join(itertools.compress(grid, flags["dim_varying"]))
            fields[name] = _Field(name, array, axes.ljust(array.ndim, "c"))
    for name in set(choices.fields) - set(fields):
        raise CampaignError(f'it has no field "{name}"', suggest(name, fields), key="--field")
    return [fields[name] for name in choices.fields or fields]


def _well_parameters(group: Any) -> list[str]:
    scalars = group.get("scalars", {})
    listed = [*_texts(group.attrs.get("simulation_parameters")), *scalars]
    return [
        name
        for name in dict.fromkeys(listed)
        if (not scalars[name].attrs["time_varying"] if name in scalars else name in group.attrs)
    ]
