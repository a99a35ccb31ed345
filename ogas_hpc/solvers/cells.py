"""The lengths, areas or volumes of a VTK mesh's cells."""

import math
import re
from typing import Any

import numpy as np

from ogas_hpc.domain import Array

_SIMPLICES: dict[str, list[tuple[int, ...]]] = {
    "vertex": [(0,)],
    "line": [(0, 1)],
    "triangle": [(0, 1, 2)],
    "quad": [(0, 1, 2), (0, 2, 3)],
    "pixel": [(0, 1, 3), (0, 3, 2)],
    "tetra": [(0, 1, 2, 3)],
    "pyramid": [(0, 1, 2, 4), (0, 2, 3, 4)],
    "wedge": [(0, 1, 2, 3), (1, 2, 3, 4), (2, 3, 4, 5)],
    "hexahedron": [(0, 6, a, b) for a, b in ((1, 2), (2, 3), (3, 7), (7, 4), (4, 5), (5, 1))],
}
"""A cell of higher order lists its corners first, and counts as straight."""


def cell_sizes(mesh: Any) -> list[Array]:
    """For each block of a meshio mesh. Cells of fewer dimensions than others have no size."""
    pieces = [_simplices(block) for block in mesh.cells]
    most = max((len(each[0]) for each in pieces), default=0)
    points = np.asarray(mesh.points, float)
    return [
        np.sum([_size(points[block.data[:, list(corners)]]) for corners in simplices], axis=0)
        if len(simplices[0]) == most
        else np.zeros(len(block.data))
        for block, simplices in zip(mesh.cells, pieces, strict=True)
    ]


def point_sizes(mesh: Any) -> Array:
    """Each cell's size, shared evenly among its points."""
    sizes = np.zeros(len(mesh.points))
    for block, each in zip(mesh.cells, cell_sizes(mesh), strict=True):
        corners = block.data.shape[1]
        sizes += np.bincount(block.data.ravel(), each.repeat(corners) / corners, len(sizes))
    return sizes


def _simplices(block: Any) -> list[tuple[int, ...]]:
    name = re.sub(r"\d+$", "", block.type)
    if name == "polygon":
        return [(0, at, at + 1) for at in range(1, block.data.shape[1] - 1)]
    if name not in _SIMPLICES:
        raise ValueError(f"it has cells of type {block.type}; name their sizes in program.weights")
    return _SIMPLICES[name]


def _size(corners: Array) -> Array:
    edges = corners[:, 1:] - corners[:, :1]
    gram = np.linalg.det(edges @ edges.transpose(0, 2, 1))
    return np.asarray(np.sqrt(gram.clip(0)) / math.factorial(edges.shape[1]))
