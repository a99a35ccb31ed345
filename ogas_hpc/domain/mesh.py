"""Where a mesh's values lie. A frame on a mesh is (channels, points), beside its geometry."""

from typing import Any

import numpy as np
from msgspec import Struct

from ogas_hpc.domain.arrays import Array
from ogas_hpc.domain.frame import Frame

_MOST_DIMENSIONS, _MOST_COMPONENTS = 3, 64


class MeshKind(Struct, frozen=True):
    """What all of a problem's meshes have in common."""

    dimensions: int
    features: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()


class Geometry(Struct, frozen=True, eq=False):
    """One mesh. In a batch, each array has the batch as a first axis."""

    positions: Array
    """(dimensions, points)"""
    features: Array
    """(features, points), in the order of `MeshKind.features`."""
    regions: Array
    """(regions, points): whether each point is in each of `MeshKind.regions`."""
    weights: Array
    """(points,): the volume or area that each point stands for. Ones, if the solver gave none."""


class Drawn(Struct, frozen=True, eq=False):
    """The points that were drawn from each mesh of a batch, as of its window's first frame."""

    geometry: Geometry
    nodes: Array
    """(batch, points): how many of its mesh's points each stands for, given how it was drawn."""
    centres: Array | None = None
    """(batch, dimensions): the mean position of all of each mesh's points."""


def kind_of(frame: Frame) -> MeshKind:
    """What a frame with positions says about all meshes. Raise `ValueError` on a bad one."""
    dimensions, points = _positions(frame).shape
    features, regions = sorted(_features(frame, points)), sorted(map(str, frame.regions))
    return MeshKind(dimensions, tuple(features), tuple(regions))


def geometry_of(frame: Frame, kind: MeshKind) -> Geometry:
    """A checked float32 copy of a frame's mesh. Raise `ValueError`, with the cause and the fix.

    The frame's values are not looked at, and a region that it does not name is empty.
    """
    positions = _positions(frame)
    dimensions, points = positions.shape
    if dimensions != kind.dimensions:
        cause = f"positions have {dimensions} dimensions, and the problem's {kind.dimensions}"
        raise ValueError(f"{cause}; give all meshes the same number")
    features = _features(frame, points)
    if features.keys() != set(kind.features):
        cause = f"the features are {list(features)}, and the problem's {list(kind.features)}"
        raise ValueError(f"{cause}; give every mesh the same ones")
    regions = np.zeros((len(kind.regions), points), bool)
    for name, members in frame.regions.items():
        if str(name) not in kind.regions:
            cause = f'the region "{name}" is not among the problem\'s, {list(kind.regions)}'
            raise ValueError(f"{cause}; name the same regions on every mesh, even empty ones")
        regions[kind.regions.index(str(name)), _members(name, members, points)] = True
    rows = np.empty((len(features), points), np.float32)
    for row, name in zip(rows, kind.features, strict=True):
        row[:] = _finite(f'the values of feature "{name}"', features[name])
    return Geometry(_finite("positions", positions), rows, regions, _weights(frame, points))


def _numbers(what: str, given: Any) -> Array:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{what} are not an array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{what} are not all real numbers; give a plain array")
    return array


def _finite(what: str, array: Array) -> Array:
    with np.errstate(over="ignore"):
        array = np.array(array, np.float32, order="C")
    if not np.isfinite(array).all():
        point = np.argwhere(~np.isfinite(array))[0, -1]
        raise ValueError(f"{what} are not finite at point {point}; mend the mesh")
    return array


def _positions(frame: Frame) -> Array:
    if frame.positions is None:
        raise ValueError("the problem is on a mesh; give `positions`, (points, dimensions)")
    array = _numbers("positions", frame.positions)
    table = array[:, None] if array.ndim == 1 else array
    if table.ndim != 2 or not table.size or table.shape[1] > _MOST_DIMENSIONS:
        turned = table.ndim == 2 and 0 < len(table) <= _MOST_DIMENSIONS
        fix = "transpose them to" if turned else "give them as"
        raise ValueError(
            f"positions have shape {array.shape}; {fix} (points, dimensions), in 1 to 3 dimensions"
        )
    return table.T


def _features(frame: Frame, points: int) -> dict[str, Array]:
    """A row for each feature, and for each component of one that has several."""
    rows: dict[str, Array] = {}
    for name, given in frame.features.items():
        array = _numbers(f'the values of feature "{name}"', given)
        if array.shape[:1] != (points,) or array.ndim > 2 or array[0].size > _MOST_COMPONENTS:
            cause = f'the feature "{name}" has shape {array.shape}, on a mesh of {points} points'
            fix = f"give (points,), or (points, components) with at most {_MOST_COMPONENTS}"
            raise ValueError(f"{cause}; {fix}")
        columns = {f"{name}_{at}": row for at, row in enumerate(array.T)} if array.ndim > 1 else {}
        for key, row in (columns or {str(name): array}).items():
            if rows.setdefault(key, row) is not row or row.shape != (points,):
                raise ValueError(f'the feature "{key}" is empty or given twice; give it once')
    return rows


def _members(name: str, given: Any, points: int) -> Array:
    array = _numbers(f'the points of region "{name}"', given)
    if not array.size:
        return np.empty(0, np.intp)
    if array.dtype == bool and array.shape == (points,):
        return array
    if array.dtype.kind in "iu" and array.min() >= 0 and array.max() < points:
        if array.shape == (points,) and points > 2 and array.max() <= 1:
            cause = f'the region "{name}" holds a 0 or a 1 for each point, which read as indices'
            raise ValueError(f"{cause}; make it a mask, as in `flags == 1`")
        return array
    cause = f'the region "{name}" has shape {array.shape} and type {array.dtype}'
    raise ValueError(f"{cause}; give {points} booleans, or indices from 0 to {points - 1}")


def _weights(frame: Frame, points: int) -> Array:
    if frame.weights is None:
        return np.ones(points, np.float32)
    weights = _numbers("weights", frame.weights)
    if weights.shape != (points,):
        cause = f"weights have shape {weights.shape}, on a mesh of {points} points"
        raise ValueError(f"{cause}; give one for each point")
    weights = _finite("weights", weights)
    if weights.min() < 0 or not weights.any():
        cause = f"point {weights.argmin()} has the weight {weights.min():g}"
        raise ValueError(f"{cause}; weights are volumes or areas: none negative, and not all zero")
    return weights
