"""A mesh as it travels and lies in the buffer: one flat array that describes itself.

It is a header and a table of strata, in float64, then a float32 row for each dimension, feature
and region, and one for the weights.
"""

from typing import NamedTuple

import numpy as np

from ogas_hpc.domain.arrays import Array
from ogas_hpc.domain.mesh import Geometry

_HEADER = 8
"""Dimensions, features, regions, points, strata, and three coordinates of the centre."""


class Parcel(NamedTuple):
    counts: tuple[int, int, int]
    """Of dimensions, features and regions."""
    rows: Array
    table: Array
    """(3, strata): the points kept, the points in the whole mesh, and the share of the draws."""
    centre: Array


def counts_of(geometry: Geometry) -> tuple[int, int, int]:
    return len(geometry.positions), len(geometry.features), len(geometry.regions)


def pack(geometry: Geometry, table: Array | None = None, centre: Array | None = None) -> Array:
    """A mesh that is not drawn from needs neither a table nor a centre."""
    table = np.empty((3, 0)) if table is None else table
    header = np.zeros(_HEADER)
    header[:5] = (*counts_of(geometry), len(geometry.weights), table.shape[1])
    header[5 : 5 + len(geometry.positions)] = 0 if centre is None else centre
    front = np.concatenate([header, table.ravel()]).view(np.float32)
    rows = geometry.positions, geometry.features, geometry.regions, geometry.weights
    return np.concatenate([front, *(each.ravel() for each in rows)], dtype=np.float32)


def unpack(floats: Array) -> Parcel:
    """Views of the parcel with which `floats` starts."""
    header = floats[: 2 * _HEADER].view(np.float64)
    dimensions, features, regions, points, strata = map(int, header[:5].tolist())
    start = 2 * (_HEADER + 3 * strata)
    table = floats[2 * _HEADER : start].view(np.float64).reshape(3, strata)
    rows = floats[start : start + (dimensions + features + regions + 1) * points]
    counts = dimensions, features, regions
    return Parcel(counts, rows.reshape(-1, points), table, header[5 : 5 + dimensions].copy())


def split(rows: Array, counts: tuple[int, int, int]) -> Geometry:
    """The geometry in `rows`, which may have axes before those of its rows and points."""
    first, second = counts[0], counts[0] + counts[1]
    regions = rows[..., second:-1, :].astype(bool)
    return Geometry(rows[..., :first, :], rows[..., first:second, :], regions, rows[..., -1, :])
