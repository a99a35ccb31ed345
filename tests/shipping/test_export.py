import json
import subprocess
import sys
import zipfile
from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch

from ogas_hpc.domain import CampaignError, Choice, Integer, Problem, Real, Space
from ogas_hpc.domain.levels import conditions_of
from ogas_hpc.shipping import parameters
from ogas_hpc.shipping.export import export
from ogas_hpc.surrogates import meshes as chunking
from tests.fidelity import test_learning as levels
from tests.physics import cases as lawful
from tests.training import meshes
from tests.training.cases import learner_of, problem_of, trained, waves
from tests.uncertainty import cases as unsure

ALONE = """
import sys
sys.modules["ogas_hpc"] = None  # Any import of it now fails.
import numpy as np, torch
module = torch.export.load(sys.argv[1]).module()
results = module(*map(torch.from_numpy, np.load(sys.argv[2]).values()))
np.savez(sys.argv[3], **results)
"""


def run(file, inputs):
    inputs = {name: np.asarray(value, np.float32) for name, value in inputs.items()}
    if file.suffix == ".onnx":
        session = onnxruntime.InferenceSession(file)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, inputs), strict=True))
    results = torch.export.load(file).module()(*map(torch.from_numpy, inputs.values()))
    return {name: value.detach().numpy() for name, value in results.items()}


def assert_same(results, prediction):
    size = np.abs(prediction.mean).max(-1, keepdims=True)
    for name, values in results.items():
        expected = getattr(prediction, name)
        if name == "guaranteed":
            np.testing.assert_array_equal(values, expected)
        else:
            np.testing.assert_allclose(values / size, expected / size, rtol=1e-3, atol=2e-5)


@pytest.fixture(scope="module")
def calibrated():
    learner = unsure.learner(members=2, scatter=True)
    return unsure.calibrated(learner, unsure.runs(100, 8), unsure.runs(101, 20))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ogas_hpc.uncertainty.BandWarning")
def test_torch_alone_gives_the_same_predictions_and_bands(calibrated, tmp_path):
    file = tmp_path / "surrogate.pt2"
    about = export(calibrated, file, 0.9)
    rates, states = np.float32([[0.2], [0.3], [0.9]]), unsure.unlike_waves(7, 3).windows[:, 0]
    np.savez(tmp_path / "in.npz", parameters=rates, state=states)
    files = [file, tmp_path / "in.npz", tmp_path / "out.npz"]
    subprocess.run([sys.executable, "-I", "-c", ALONE, *files], check=True, cwd=tmp_path)
    results = dict(np.load(files[-1]))
    assert list(results) == ["mean", "spread", "scatter", "lower", "upper", "guaranteed"]
    assert results["guaranteed"].tolist() == [True, True, False]
    assert_same(results, calibrated.predict([{"rate": r} for (r,) in rates], states, level=0.9))
    with zipfile.ZipFile(file) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    [saved] = [text for name, text in contents.items() if name.endswith("about.json")]
    assert json.loads(saved)["parameters"] == about["parameters"] and about["level"] == 0.9
    assert not any(b"surrogates/ensemble.py" in text for text in contents.values())


@pytest.mark.slow
def test_a_rollout_and_its_band_are_exported_on_request(calibrated, tmp_path):
    export(calibrated, tmp_path / "s.pt2", 0.8, steps=2)
    states = unsure.unlike_waves(7, 1).windows[:, 0]
    results = run(tmp_path / "s.pt2", {"parameters": [[0.3]], "state": states})
    assert_same(results, calibrated.rollout({"rate": 0.3}, states, 2, level=0.8))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "suffix"), [("unet", ".onnx"), ("fno", ".pt2"), ("scot", ".pt2")]
)
def test_grid_models_are_exported_for_any_batch(model, suffix, tmp_path):
    shape = (1, 16, 16)
    surrogate = trained(
        learner_of(problem_of(shape), surrogate={"model": model}), 3, partial(waves, shape=shape)
    ).surrogate
    export(surrogate, file := tmp_path / f"s{suffix}")
    for size in (1, 3):
        states = np.random.default_rng(0).random((size, *shape), np.float32)
        results = run(file, {"parameters": [[0.2]] * size, "state": states})
        assert_same(results, surrogate.predict({"rate": 0.2}, states))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "suffix"), [("steady", ".onnx"), ("transient", ".pt2")])
def test_point_models_are_exported_for_any_mesh(kind, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(chunking, "SUPPORT", 400)
    surrogate = meshes.learner(kind).surrogate
    export(surrogate, file := tmp_path / f"s{suffix}")
    for size in (300, 900):
        truth = meshes.run(0, size)
        mesh, state = meshes.arguments(truth), truth.frames if kind == "transient" else None
        inputs = {"parameters": [[0.3, 0.5]]} | ({} if state is None else {"state": state})
        inputs |= {"positions": mesh["positions"], "features": mesh["features"]["wall"][:, None]}
        expected = surrogate.predict([{"rate": 0.3, "phase": 0.5}], state, **mesh)
        assert_same(run(file, inputs), expected)


@pytest.mark.slow
def test_a_velocity_found_by_autograd_is_exported(tmp_path):
    mesh, problem = lawful.scatter(), lawful.problem_of("uv", kind="steady")
    tables = {"physics": {"divergence_free": ["u", "v"]}, "surrogate": {"features": []}}
    batch = lawful.batch_of(lawful.uneven(2), geometry=mesh)
    surrogate = lawful.scrambled(lawful.learner_of(problem, batch, **tables))
    export(surrogate, file := tmp_path / "s.pt2")
    results = run(file, {"parameters": [[0.3]], "positions": mesh.positions.T})
    assert_same(results, surrogate.predict([{"rate": 0.3}], positions=mesh.positions.T))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["delta", "cokriging"])
def test_a_surrogate_of_several_levels_is_exported_at_the_finest(method, tmp_path):
    surrogate = levels.taught(method, 2, levels.scalar, (20, 6)).surrogate
    export(surrogate, file := tmp_path / "s.pt2")
    results = run(file, {"parameters": [[0.2, 0.7], [0.5, 0.1]]})
    assert_same(results, surrogate.predict([{"a": 0.2, "b": 0.7}, {"a": 0.5, "b": 0.1}]))


def test_a_model_that_cannot_be_traced_is_refused_and_leaves_no_file(tmp_path):
    surrogate = trained(learner_of(), 1).surrogate
    surrogate.ensemble.members[0].forward = lambda x, _: x if x.sum() > 0 else -x
    with pytest.raises(CampaignError, match="cannot be exported"):
        export(surrogate, tmp_path / "s.pt2")
    assert not list(tmp_path.iterdir())


def test_numbers_are_encoded_as_the_points_that_they_stand_for():
    kinds = {
        "a": Real(1e-3, 10, log=True),
        "b": Choice(("x", "y", 3)),
        "skipped": Real(0, 1),
        "c": Real(-1, 2, size=2),
        "d": Integer(2, 9),
    }
    told, levels = ("d", "a", "b", "c"), ("coarse", "fine")
    problem = Problem(name="test", space=Space(kinds), conditioning=told, levels=levels)
    units = np.random.default_rng(0).random((50, 6))
    rows = parameters.numbers(parameters.told(problem), [*map(problem.space.point, units)])
    encoded = parameters.conditions(problem, torch.from_numpy(rows).float())
    np.testing.assert_allclose(encoded, conditions_of(problem, units), atol=1e-6)
