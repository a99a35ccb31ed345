"""Examples that train or use a surrogate, on a few tiny campaigns that share one folder."""

import math
import shutil
from pathlib import Path

import meshio
import numpy as np
import pytest
import torch
import zarr

import ogas_hpc
from ogas_hpc import compare
from ogas_hpc.config.references import import_reference
from ogas_hpc.store.directory import CampaignDirectory
from tests.docs.desk import TINY, Desk, overrides
from tests.docs.pages import Example

pytestmark = pytest.mark.slow

CALIBRATED = TINY | {"calibration.simulations": 9}
UNSTEERED = {"sampler.method": "uniform"}
WAVES = {"problem.grid": 64, "problem.frames": 21, "validation.frames": 21}
POINT = {"viscosity": 0.005}


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("desk")) as desk:
        yield desk


def sources(name):
    return [each.source for each in CampaignDirectory(Path("runs", name)).simulations()]


# A transient problem on a grid, with much of the user's own code.

FLAME = [Example("your-solver", "def simulate"), Example("your-solver", "def plausible")]
OWN = {
    "loss.py": Example("your-data", "def loss"),
    "law.py": Example("physics", "def diffusion"),
    "near.py": Example("samplers", "class Near"),
}
CONSTRAINT = Example("samplers", "constraint")
FLAME_SETTINGS = [
    CONSTRAINT,
    Example("buffer", "[buffer]"),
    Example("samplers", "signal"),
    Example("uncertainty", "[calibration]"),
    Example("uncertainty", "members"),
    Example("uncertainty", "patience_steps"),
    Example("your-data", "archive = true"),
]
DIFFUSION = """
import numpy as np

def start(amplitude):
    u = 2 + amplitude * np.sin(np.arange(8) * np.pi / 4)[:, None] * np.ones(4)
    return u, u[::-1]

def advance(u, v, viscosity):
    return [2 + (each - 2) * np.exp(-0.1 * viscosity * 4 * np.pi**2) for each in (u, v)]
"""


@pytest.fixture(scope="module")
def flame(desk):
    """Gives a first frame."""
    desk.write({name: example.text for name, example in OWN.items()})
    desk.write({"flame.py": "\n".join([DIFFUSION, *(each.text for each in FLAME)])})
    desk.write({"rules.py": CONSTRAINT.text.partition("# ")[2]})
    file = desk.campaign_file(
        "flame.toml",
        *FLAME_SETTINGS,
        problem__solver="flame.py:simulate",
        problem__check="flame.py:plausible",
        problem__periodic=True,
        problem__conditioning=["viscosity"],
        space__viscosity=[0.003, 0.008],
        **{f"space__{name}": [0.2, 1] for name in ("amplitude", "inner", "outer")},
        physics__equation="law.py:diffusion",
        physics__interval=0.1,
        training__loss="loss.py:loss",
        sampler__method="near.py:build",
        cluster__scheduler="local",
    )
    desk.train(file, CALIBRATED)
    simulate = import_reference(f"{Path.cwd()}/flame.py:simulate")
    return np.array(next(simulate(POINT | {"amplitude": 0.6})))


def test_a_users_sampler_and_constraint_choose_the_points(flame):
    campaign = CampaignDirectory(Path("runs/flame"))
    space = ogas_hpc.load(campaign.path).problem.space
    points = [space.point(np.asarray(each.unit)) for each in campaign.simulations()]
    assert len(points) == 8 and all(point["inner"] < point["outer"] for point in points)


BAND, MORE_BANDS = Example("uncertainty", "band.lower"), Example("uncertainty", "--resume")


def test_a_band_is_guaranteed_and_can_be_given_more_simulations(desk, flame):
    band = desk.python(BAND, point=POINT, state=flame)["band"]
    assert band.guaranteed and (band.lower < band.upper).all()
    assert "Resuming from step 8" in desk.sh(MORE_BANDS, unrun={"ogas-submit": "300 are many."})


PART, SHARD = Example("formats", '["surrogate"]'), Example("formats", "ZipStore")


def test_zarr_alone_reads_a_checkpoint_and_a_shard(desk, flame):
    def arrays(node):
        if isinstance(node, dict) and "$array" in node:
            yield node
        elif isinstance(node, dict | list):
            for inner in node.values() if isinstance(node, dict) else node:
                yield from arrays(inner)

    checkpoint = max(Path("runs/flame/checkpoints").glob("step-*"))
    nodes = arrays(zarr.open(checkpoint, mode="r")["surrogate"].attrs["state"])
    node = next(node for node in nodes if len(node["$array"][2]) == 4)
    read = desk.python(PART, zarr=zarr, math=math, checkpoint=checkpoint, node=node)
    assert 0 < abs(read["values"]).max() < 5
    shard = next(Path("runs/flame/held-out/validation").glob("shard-*"))
    frames = desk.python(SHARD, zarr=zarr, math=math, path=shard)["frames"]
    assert frames.shape == (50, 2, 8, 4) and frames.mean() == pytest.approx(2)


# An archive.

RETRAIN, XARRAY = Example("your-data", "retrain.toml"), Example("your-data", "import xarray")
MODEL = Example("surrogates", "class Model")


def test_an_archive_is_kept_opened_and_trained_on_again_with_a_users_model(desk):
    desk.write({"model.py": MODEL.text})
    own = {"budget.simulations": 13, "surrogate.model": "model.py:build"}
    desk.sh(RETRAIN, TINY | UNSTEERED | own)
    assert sources("retrain") == ["archive"] * 13
    names = desk.python(XARRAY)
    assert (names["thin"]["point.diffusivity"] < 0.005).all()
    assert names["held_out"].sizes["simulation"] == 2


# Fidelities, on a steady problem.

LEVELS, BEST_MIX = Example("fidelities", "[fidelity]"), Example("fidelities", "ogas compare")
PROFILE = """
import numpy as np

def simulate(point):
    return np.exp(-np.linspace(0, 1, point["cells"]) / point["viscosity"] / 100)[None]
"""


@pytest.fixture(scope="module")
def levels(desk):
    desk.write({"solver.py": PROFILE})
    more = {"problem__kind": "steady", "space__viscosity": [0.003, 0.008]}
    small = {f"fidelity.levels.fine.resources.{key}": 1 for key in ("workers", "cpus")}
    file = desk.campaign_file("levels.toml", LEVELS, cluster__scheduler="local", **more)
    desk.train(file, TINY | UNSTEERED | small | {"budget.solver_time": None})
    return ogas_hpc.load("runs/levels")


def test_levels_train_and_their_study_is_accepted(desk, levels):
    assert levels.problem.levels == ("coarse", "fine")
    desk.sh(BEST_MIX, unrun={"ogas compare": "It is 27 campaigns."})


# Meshes.

CYLINDER, CYLINDER_PYTHON = Example("point-models", "--dir"), Example("point-models", "tau_x")
AT = {"x": 0.3, "y": 0.2, "radius": 0.05}
POSITIONS = np.array([[0.5, 0.2], [1.0, 0.3], [1.0, 0.1]], np.float32)


@pytest.fixture(scope="module")
def cylinder(desk):
    assert "baseline" in desk.sh(CYLINDER, CALIBRATED | UNSTEERED | {"budget.simulations": 2})
    shutil.copytree("cylinder", "runs/cylinder")
    return ogas_hpc.load("cylinder")


REPORT = Example("report", "ogas report")
EXPORT, EXPORTED = Example("shipping", "ogas export"), Example("shipping", "torch.export.load")


def test_the_cylinder_is_predicted_reported_and_exported(desk, cylinder):
    assert desk.python(CYLINDER_PYTHON)["tau_y"].shape == (2,)
    desk.sh(REPORT)
    assert "drag" in Path("runs/cylinder/report.html").read_text()
    slow = "Writing ONNX takes a quarter of a minute, and tests/shipping does it."
    desk.sh(EXPORT, unrun={"ogas export runs/cylinder -o cylinder.onnx": slow})
    shutil.copy("runs/cylinder/surrogate.pt2", ".")
    result = desk.python(EXPORTED, torch=torch, positions=torch.tensor(POSITIONS))["result"]
    expected = cylinder.predict(AT | {"x": 0.2}, positions=POSITIONS).mean
    assert result["mean"][0].detach().numpy() == pytest.approx(expected, abs=1e-4)


PREDICTIONS, SHIPPED = Example("surrogates", "rollout"), Example("shipping", "rollout")


def test_predictions_have_the_shapes_that_are_stated(desk, flame, levels, cylinder):
    shown = desk.python(PREDICTIONS, {"surrogate": levels}, state=flame)["shown"]
    assert [each.shape for each in shown] == [(2, 8, 4), (20, 2, 8, 4), (1, 128)]
    given = {"point": POINT, "other": POINT, "state": flame, "states": np.stack([flame] * 2)}
    on_mesh = {"surrogate": cylinder, "point": AT, "positions": POSITIONS}
    *shown, batch = desk.python(SHIPPED, on_mesh, **given)["shown"]
    assert [each.shape for each in shown] == [(2, 8, 4), (20, 2, 8, 4), (5, 3)]
    assert batch.mean.shape == (2, 2, 8, 4)


MESH_SOLVER, MESH = Example("meshes", "def simulate"), Example("meshes", "[mesh]")
POOLED = Example("point-models", "class Pooled")
PHYSICS, PER_FORCE = Example("physics", "[physics]"), Example("physics", "def per_force")
POISSON, DRAG = Example("physics", "def poisson"), Example("physics", 'quantities["drag"]')
ON_MESHES, MESH_ARCHIVE = Example("surrogates", "at=probes"), Example("formats", '"geometry"')
RINGS = """
from dataclasses import replace
from types import SimpleNamespace
import numpy as np

def make_mesh(radius):
    normals = np.tile(np.exp(1j * np.arange(24) * np.pi / 12), 4).view(float).reshape(-1, 2)
    distance = np.repeat(np.arange(4) / 4, 24)
    nodes, wall = (radius + distance[:, None]) * normals, distance == 0
    return SimpleNamespace(areas=1 + distance, **locals())

def solve(mesh, viscosity):
    return *mesh.nodes.T[::-1], viscosity * mesh.nodes[:, 0]

def with_shear(point):
    (frame,) = simulate(point)
    u, wall = frame.values[0], frame.regions["wall"]
    return replace(
        frame,
        values=dict(zip(frame.fields, frame.values), tau_x=u, tau_y=-u),
        features=frame.features | {"length": 1.0 * wall},
        regions={"wall": wall, "cylinder": wall, "edge": wall},
    )
"""


def test_a_users_mesh_model_and_physics_train_together(desk):
    functions = f"{PER_FORCE.text}\n{POISSON.text}\nflow = poisson"
    desk.write({"rings.py": RINGS + MESH_SOLVER.text, "pooled.py": POOLED.text})
    desk.write({"physics.py": functions})
    point = dict.fromkeys(["radius", "viscosity", "speed", "diameter", "source"], 1.5)
    file = desk.campaign_file(
        "rings.toml",
        MESH,
        PHYSICS,
        problem__solver="rings.py:with_shear",
        problem__kind="steady",
        quantities__drag__scale="physics.py:per_force",
        surrogate__model="pooled.py:build",
        surrogate__features=[],
        data__archive=True,
        cluster__scheduler="local",
        **{f"space__{name}": [1, 2] for name in point},
    )
    desk.train(file, TINY | UNSTEERED | {"mesh.points": 96})
    frame = import_reference(f"{Path.cwd()}/rings.py:with_shear")(point)
    mesh = {key: getattr(frame, key) for key in ("positions", "weights", "features", "regions")}
    given = {"surrogate": ogas_hpc.load("runs/rings"), "point": point, **mesh}
    shown = desk.python(ON_MESHES, frame=frame, probes=POSITIONS, **given)["shown"]
    assert [each.shape for each in shown] == [(5, 96), (5, 96), (5, 3)]
    assert np.isfinite(desk.python(DRAG, **given)["shown"]).all()
    read = desk.python(MESH_ARCHIVE, zarr=zarr, path="runs/rings/archive.zarr", row=3, dimensions=2)
    assert np.array_equal(read["values"][0, :, 1], read["positions"][:, 0])


# A built-in problem, and a study of it.

INSTALL_AND_RUN = Example("README", "kdv1d.toml")
SUBMIT, RESUME = Example("commands", "sobol"), Example("commands", "--resume")
PREDICT = Example("shipping", "ogas predict")


@pytest.fixture(scope="module")
def kdv1d(desk):
    assert "finished" in desk.sh(INSTALL_AND_RUN, CALIBRATED | WAVES)


def test_a_built_in_problem_takes_the_settings_that_are_shown(desk, kdv1d):
    unrun = {"ogas-submit": "They differ only in settings from commands that run."}
    assert "Nothing was submitted" in desk.sh(SUBMIT, unrun=unrun)
    assert "Resuming from step 8" in desk.sh(RESUME, unrun=unrun)


def test_predict_writes_rollouts_and_a_field_on_a_mesh(desk, kdv1d, cylinder):
    desk.write({"points.csv": "a1,phi1,a2,phi2\n0.5,1,0.2,3\n-0.5,2,0.1,0"})
    meshio.Mesh(np.c_[POSITIONS, [0, 0, 0]], [("triangle", [[0, 1, 2]])]).write("mesh.vtu")
    desk.sh(PREDICT)
    assert zarr.open("waves.zarr", mode="r")["upper"].shape == (2, 20, 1, 64)
    assert meshio.read("flow.vtu").point_data["p"].size == 3


SCRIPT = Example("commands", "ogas_hpc.submit")


def test_a_script_submits_follows_and_loads_a_campaign(desk, monkeypatch):
    def tiny(campaign, directory, own):
        return whole(campaign, directory, [*own, *overrides(TINY | WAVES | UNSTEERED)])

    whole = ogas_hpc.submit
    monkeypatch.setattr(ogas_hpc, "submit", tiny)
    names = desk.python(SCRIPT)
    assert (names["status"].state, names["surrogate"].problem.name) == ("finished", "kdv1d")


STUDY, FINISHED = Example("comparing", "--seeds"), Example("comparing", "runs/uniform-*")
STUDY_IN_PYTHON = Example("comparing", "import Study")


def test_a_study_is_run_read_and_taken_up_from_python(desk, monkeypatch):
    def tiny(self, file, variants, seeds, directory, *_):
        whole(self, file, variants, 1, directory, overrides(TINY | WAVES))

    whole = compare.Study.__init__
    monkeypatch.setattr(compare.Study, "__init__", tiny)
    assert "fast" in desk.sh(STUDY)
    for name in ("uniform-seed0", "ogas-seed0"):
        Path("runs", name).symlink_to(f"kdv1d-compare/{name}")
    assert desk.sh(FINISHED).count("above 1 is better") == 2
    Path("runs/kdv1d-compare").rename("runs/study")  # What has finished is not run again.
    assert [run.variant for run in desk.python(STUDY_IN_PYTHON)["runs"]] == ["uniform", "ogas"]
