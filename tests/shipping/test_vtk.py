import meshio
import numpy as np
import pytest

from ogas_hpc.shipping.cases import Case
from ogas_hpc.shipping.vtk import write_vtk
from tests.training.cases import problem_of


@pytest.mark.parametrize(
    ("grid", "kind", "cells"),
    [((4,), "line", 3), ((4, 3), "quad", 6), ((4, 3, 2), "hexahedron", 6)],
)
def test_a_grids_values_lie_at_their_indices_under_any_name(grid, kind, cells, tmp_path):
    name, values = "<script>&\"'", np.random.default_rng(0).random((1, *grid))
    problem = problem_of(values.shape, fields=(name,))
    write_vtk(tmp_path / "a.vtu", {"mean": values}, Case(), problem)
    read = meshio.read(tmp_path / "a.vtu")
    indices = tuple(read.points[:, : len(grid)].astype(int).T)
    np.testing.assert_array_equal(read.point_data[name], values[0][indices])
    assert len(read.cells_dict[kind]) == cells
