"""Predicted frames as VTK files."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from ogas_hpc.domain import Array, Problem
from ogas_hpc.shipping.cases import Case

_CORNERS: dict[str, list[tuple[int, ...]]] = {
    "line": [(0,), (1,)],
    "quad": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "hexahedron": [(x, y, z) for z in (0, 1) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]],
}


def write_vtk(file: Path, frames: Mapping[str, Array], case: Case, problem: Problem) -> None:
    """Each of `frames` is (channels, ...). The mean's fields keep their own names."""
    import meshio

    positions, cells = _mesh(case) if problem.mesh else _grid(frames["mean"].shape[1:])
    data = {
        escape(name if kind == "mean" else f"{name}_{kind}"): values.ravel()  # meshio does not.
        for kind, frame in frames.items()
        for name, values in zip(problem.channels, frame, strict=True)
    }
    in_space = np.pad(positions, [(0, 0), (0, 3 - positions.shape[1])])
    if case.in_cells:
        ends = np.cumsum([len(block.data) for block in cells])[:-1]
        blocks = {name: np.split(values, ends) for name, values in data.items()}
        meshio.Mesh(in_space, cells, cell_data=blocks).write(file, "vtu")
    else:
        meshio.Mesh(in_space, cells, point_data=data).write(file, "vtu")


def _mesh(case: Case) -> tuple[Array, Any]:
    positions = np.asarray(case.vtk.points if case.vtk else case.mesh["positions"], float)
    cells = (case.vtk and case.vtk.cells) or [("vertex", np.arange(len(positions))[:, None])]
    return positions.reshape(len(positions), -1), cells


def _grid(grid: tuple[int, ...]) -> tuple[Array, Any]:
    """Points at their indices, since a surrogate does not know its grid's extent."""
    numbers = np.arange(np.prod(grid)).reshape(grid)
    kind, offsets = list(_CORNERS.items())[len(grid) - 1]
    corners = [
        numbers[tuple(slice(at, size - 1 + at) for at, size in zip(offset, grid, strict=True))]
        for offset in offsets
    ]
    positions = np.indices(grid, float).reshape(len(grid), -1).T
    return positions, [(kind, np.stack(corners, -1).reshape(-1, len(corners)))]
