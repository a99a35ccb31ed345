"""`ogas import` of a table of runs on meshes."""

import subprocess
import sys
from pathlib import Path

import pytest

from ogas_hpc.config.program import ProgramSettings
from ogas_hpc.domain import CampaignError, Choice, MeshKind, Real
from ogas_hpc.solvers.importing import import_meshes
from ogas_hpc.solvers.replay import replayed
from ogas_hpc.store.archive import Archive
from tests.mesh_data.runs import triangles

SETTINGS = ProgramSettings.model_construct(mesh=True, fields=["p"], coordinates=["x", "y"])


def imported(folder, table, **scales):
    for name, scale in scales.items():
        triangles(folder / f"{name}.vtu", scale)
    (folder / "runs.csv").write_text(table)
    import_meshes([folder / "runs.csv"], [], folder / "a.zarr", SETTINGS, [], print)
    return Archive(folder / "a.zarr")


def test_a_table_as_a_spreadsheet_saves_it_gives_the_runs_and_their_points(tmp_path):
    table = "\ufeffOur runs\r\nFile;speed;wing\r\na.vtu;0,5;thin\r\n\r\nb.vtu;2;thick\r\n"
    archive = imported(tmp_path, table, a=1, b=2)
    problem = archive.problem
    assert (problem.kind, problem.mesh) == ("steady", MeshKind(2))
    assert problem.space.parameters == {"speed": Real(0.5, 2), "wing": Choice(("thin", "thick"))}
    ((frame,),) = replayed(archive, 1)
    assert frame.geometry.weights == pytest.approx([6, 18])


@pytest.mark.slow
def test_a_runs_files_are_taken_in_the_order_of_their_numbers(tmp_path):
    files = {"a_0": 1, "a_5e-05": 2, "a_0.0001": 3, "a_final": 4}
    archive = imported(tmp_path, "file\na_*.vtu\n", **files)
    assert [frame.values[0, 0] for (frame,) in replayed(archive, 0)] == [1, 2, 3]


def test_a_missing_frame_is_refused(tmp_path):
    with pytest.raises(CampaignError, match="unevenly numbered at a_4"):
        imported(tmp_path, "file\na_*.vtu\n", a_1=1, a_2=2, a_4=3)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("file\nb.vtu\n", 'no file matches "b.vtu"'),
        ("name\na.vtu\n", "with: file"),
        ("file;speed\na.vtu;1,234\n", "1,234"),
    ],
)
def test_a_bad_table_leaves_no_archive(tmp_path, table, words):
    with pytest.raises(CampaignError, match=words):
        imported(tmp_path, table, a=1)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.vtu", "runs.csv"]


@pytest.mark.slow
def test_the_command_says_what_it_understood(tmp_path):
    triangles(tmp_path / "a.vtu")
    (tmp_path / "runs.csv").write_text("file\na.vtu\n")
    words = ["import", "runs.csv", "--field", "U.x", "--region", "wall", "--to", "a.zarr"]
    ogas = Path(sys.executable).with_name("ogas")
    said = subprocess.run([ogas, *words], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "steady, on a 3D mesh with the regions wall" in said.stdout
