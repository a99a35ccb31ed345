"""`ogas predict` and `ogas export` on real campaigns, against the Python interface."""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import meshio
import numpy as np
import pytest
import typer
import zarr
from typer.testing import CliRunner

import ogas_hpc
from ogas_hpc.cli import evaluate, export, predict
from ogas_hpc.domain import CampaignError
from tests.mesh_data import solver
from tests.tools.campaign import Campaign

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:no guarantee")]
STORED = Path(__file__).parents[1] / "campaigns" / "version_1" / "campaign.zip"
WAVE = {"a1": 0.5, "phi1": 1.0, "a2": -0.25, "phi2": 2.0}


def ogas(*words, command=predict.command):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    zipfile.ZipFile(STORED).extractall(folder)
    return next(folder.rglob("campaign.json")).parent


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    settings = {
        "space.speed": [0, 1],
        "sampler.method": "uniform",
        "budget.simulations": 8,
        "budget.steps": 10,
        "calibration.simulations": 12,
        "surrogate.width": 8,
        "training.batch": 2,
        "mesh.points": 64,
        'quantities."=1+1".field': "u",
    }
    source = Path(solver.__file__).read_text()
    with Campaign(tmp_path_factory.mktemp("meshes"), settings, solver=source) as run:
        run.submit()
        run.assert_finished()
    return run.path


def first_frame(speed):
    return next(solver.simulate({"speed": speed}))


def save_case(file, frame):
    regions = {"wall": frame.regions["wall"]}
    arrays = {"positions": frame.positions, "weights": frame.weights, **frame.features, **regions}
    np.savez(file, **dict(zip(frame.fields, frame.values, strict=True)), **arrays)


def test_a_point_on_the_command_line_is_rolled_out_from_the_solvers_start(grid):
    ogas(grid, "-o", "out.npz", "--steps", 3, *(f"--point={k}={v}" for k, v in WAVE.items()))
    surrogate = ogas_hpc.load(grid)
    start = ogas_hpc.pdes.make("kdv1d", surrogate.shape[1]).initial(WAVE)
    written = np.load("out.npz")
    np.testing.assert_allclose(written["mean"], surrogate.rollout({}, start, 3).mean, atol=1e-6)
    assert written["parameters"].tolist() == list(WAVE.values())
    assert json.loads(written["about"].item())["steps"] == 3


def test_every_format_holds_the_same_rows_of_a_spreadsheet(grid):
    rows = "".join(f"0,{n};1;-0,25;2\r\n" for n in range(1, 4))
    Path("points.csv").write_text(f"\ufeffMy runs\r\n\r\nA1;phi1;a2;phi2\r\n{rows}")
    for name in ("out.npz", "out.zarr", "out.zarr", "out.vtu"):
        ogas(grid, "--points", "points.csv", "-o", name)
    written = np.load("out.npz")
    assert written["parameters"][:, 0].tolist() == [0.1, 0.2, 0.3]
    np.testing.assert_array_equal(zarr.open_group("out.zarr")["mean"][:], written["mean"])
    last = meshio.read("out_0002.vtu").point_data["u"]
    np.testing.assert_array_equal(last, written["mean"][2, 0])


def test_bands_come_on_a_vtk_files_own_cells(meshes):
    frame = first_frame(0.5)
    data = dict(zip(frame.fields, frame.values, strict=True)) | dict(frame.features)
    places = np.pad(frame.positions, [(0, 0), (0, 1)])
    meshio.Mesh(places, [("triangle", [[0, 1, 2]])], data).write("in.vtu")
    said = ogas(meshes, "--point", "speed=0.5", "--input", "in.vtu", "--level", 0.8, "-o", "o.vtu")
    written, band = (
        meshio.read("o.vtu"),
        ogas_hpc.load(meshes).predict({"speed": 0.5}, frame, level=0.8),
    )
    assert np.isfinite(band.upper).all() and "no =1+1: an integral" in said
    np.testing.assert_allclose(written.point_data["p_upper"], band.upper[1], rtol=1e-5)
    assert written.cells[0].data.tolist() == [[0, 1, 2]]


def test_without_an_input_the_mesh_is_the_solvers(meshes):
    ogas(meshes, "--point", "speed=0.5", "-o", "out.npz")
    expected, written = (
        ogas_hpc.load(meshes).predict({"speed": 0.5}, first_frame(0.5)),
        np.load("out.npz"),
    )
    np.testing.assert_array_equal(written["mean"], expected.mean)
    assert written["quantities"].tolist() == [expected.quantities["=1+1"]]


def test_each_point_may_have_its_own_mesh_and_one_outside_the_space_is_flagged(meshes):
    Path("points.csv").write_text("speed\n0.5\n1.5\n")
    for row, speed in enumerate((0.5, 1.5)):
        save_case(f"in{row}.npz", first_frame(speed))
    words = meshes, "--points", "points.csv", "--input", "in{row}.npz", "--level", 0.8
    assert "speed is outside its range" in ogas(*words, "-o", "out.npz")
    assert [np.load(f"out_000{row}.npz")["mean"].shape for row in (0, 1)] == [(2, 500), (2, 1100)]
    ogas(*words, "--band", "=1+1", "-o", "out.csv")
    header, inside, outside = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["speed", "'=1+1", "'=1+1 lower", "'=1+1 upper", "guaranteed"]
    total = ogas_hpc.load(meshes).predict({"speed": 0.5}, first_frame(0.5)).quantities["=1+1"]
    assert float(inside[2]) < float(inside[1]) == pytest.approx(total) and outside[-1] == "False"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o out.txt", "its kind is not known"),
        ("-o nowhere/out.npz", "folder does not exist"),
        ("-o mine.zarr --point speed=1", "something other than predictions"),
        ("-o in.npz --input in.npz --point speed=1", "also an input"),
        ("-o out.npz", "the point has no speed"),
        ("-o out.npz --point sped=1", "did you mean speed"),
        ("-o out.npz --point speed=0,5", "has a comma"),
        ("-o out.npz --point speed=fast", "is not a number"),
        ("-o out.zarr --point speed=1 --input in.npz", "no array 'u'"),
        ("-o out.npz --point speed=1 --input gone.npz", "no such file"),
        ("-o out.zarr --point speed=1 --level 90", "between 0 and 1"),
    ],
)
def test_bad_requests_name_their_cause_and_leave_everything_as_it_was(meshes, words, cause):
    Path("mine.zarr").mkdir()
    np.savez("in.npz", positions=np.ones((5, 2)))
    with pytest.raises(CampaignError, match=cause):
        ogas(meshes, *words.split())
    assert sorted(file.name for file in Path().iterdir()) == ["in.npz", "mine.zarr"]


def test_export_says_what_it_wrote_and_refuses_a_band_that_was_never_calibrated(grid):
    copy = Path(shutil.copytree(grid, "run"))
    with pytest.raises(CampaignError, match="not calibrated"):
        ogas(copy, "--level", 0.9, command=export.command)
    assert "state (batch, 1, " in ogas(copy, command=export.command)
    assert zipfile.is_zipfile(copy / "surrogate.pt2")


def test_a_quantity_whose_file_is_missing_leaves_the_others(meshes):
    copy = Path(shutil.copytree(meshes, "run"))
    saved = json.loads((copy / "campaign.json").read_text())
    saved["settings"]["quantities"]["mine"] = {"function": "/nowhere/gone.py:density"}
    (copy / "campaign.json").write_text(json.dumps(saved))
    assert "no mine: /nowhere/gone.py" in ogas(copy, "--point", "speed=0.5", "-o", "out.csv")
    [row] = csv.DictReader(Path("out.csv").read_text().splitlines())
    total = ogas_hpc.load(copy).predict({"speed": 0.5}, first_frame(0.5)).quantities["=1+1"]
    assert float(row["'=1+1"]) == pytest.approx(total) and row["mine"] == "nan"
    said = ogas(copy, "--on", meshes, command=evaluate.command)
    assert "no mine: /nowhere/gone.py" in said and "=1+1" in said


def test_the_input_at_fault_is_named(meshes):
    Path("points.csv").write_text("speed\n0.5\n0.6\n")
    frame = first_frame(0.5)
    save_case("in0.npz", frame)
    np.savez("in1.npz", **dict(np.load("in0.npz"), state=np.array(frame.values)[:, 1:]))
    np.savez("all.npz", **dict(np.load("in0.npz"), state=[frame.values] * 2))
    words = meshes, "--points", "points.csv", "-o", "out.npz", "--input"
    with pytest.raises(CampaignError, match="an axis more than one frame"):
        ogas(*words, "all.npz")
    with pytest.raises(CampaignError, match=r"in1.npz\n.*shape \(2, 499\)"):
        ogas(*words, "in{row}.npz")
