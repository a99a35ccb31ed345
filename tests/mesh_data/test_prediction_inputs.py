"""`ogas predict` reads a VTK file as training did."""

import meshio
import numpy as np
import pytest

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError, MeshKind, Problem, Space
from ogas_hpc.shipping.cases import cases_in
from ogas_hpc.shipping.vtk import write_vtk

PROBLEM = Problem(
    name="",
    space=Space({}),
    conditioning=(),
    kind="steady",
    shape=(1,),
    mesh=MeshKind(2),
    fields=("p",),
)
PYTHON = {"problem": {"solver": "a.py:run"}}
PROGRAM = {"problem": {"solver": "program"}, "program": {"mesh": True, "coordinates": ["z", "x"]}}
UPRIGHT = np.array([[0, 7, 0], [3, 7, 0], [0, 7, 6], [3, 7, 6.0]])


def case_of(file, tables, points=UPRIGHT, **data):
    meshio.Mesh(points, [("triangle", [[0, 1, 2], [1, 3, 2]])], **data).write(file)
    return cases_in(str(file), PROBLEM, Campaign.model_validate(tables))


def test_a_programs_file_gives_its_cells_by_its_coordinates_and_gets_them_back(tmp_path):
    case = case_of(tmp_path / "in.vtu", PROGRAM, cell_data={"p": [[0.0, 0.0]]})
    assert case.mesh["positions"].tolist() == [[2, 1], [4, 2]]
    assert case.mesh["weights"] == pytest.approx([9, 9])
    write_vtk(tmp_path / "out.vtu", {"mean": np.array([[5.0, 6.0]])}, case, PROBLEM)
    written = meshio.read(tmp_path / "out.vtu")
    assert np.array_equal(written.points, UPRIGHT)
    assert written.cell_data["p"][0].tolist() == [5, 6]


def test_only_a_flat_axis_is_dropped(tmp_path):
    case = case_of(tmp_path / "in.vtu", PYTHON)
    assert np.array_equal(case.mesh["positions"], UPRIGHT[:, ::2])
    with pytest.raises(CampaignError, match="3 dimensions, and the surrogate's 2"):
        case_of(tmp_path / "in.vtu", PYTHON, UPRIGHT + np.eye(4, 3))
