import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ogas_hpc
from ogas_hpc.domain import CampaignError, Choice, Integer, Real, Space
from tests.training import own_models
from tests.training.cases import learner_of, problem_of, saved, trained, waves

POINT, STATE = {"rate": 0.2}, waves().windows[0, 0]


@pytest.fixture(scope="module")
def learner():
    return trained(learner_of(surrogate={"members": 2}), 5)


@pytest.fixture(scope="module")
def surrogate(learner):
    return learner.surrogate


def test_a_batch_predicts_what_its_samples_do_alone(surrogate):
    points, states = [{"rate": rate} for rate in (0.1, 0.3, 0.5)], waves(size=3).windows[:, 0]
    alone = [surrogate.predict(*sample).mean for sample in zip(points, states, strict=True)]
    assert alone[0].shape == (1, 16)
    np.testing.assert_allclose(surrogate.predict(points, states).mean, alone, atol=1e-6)
    np.testing.assert_allclose(surrogate.predict(points, states[2]).mean[2], alone[2], atol=1e-6)
    np.testing.assert_allclose(surrogate.predict(points[1], states).mean[1], alone[1], atol=1e-6)


def test_only_the_conditioning_parameters_matter(surrogate):
    plain = surrogate.predict(POINT, STATE).mean
    assert np.array_equal(surrogate.predict(POINT | {"phase": 0.9}, STATE.tolist()).mean, plain)
    assert not np.array_equal(surrogate.predict({"rate": 0.4}, STATE).mean, plain)


def test_a_rollout_feeds_predictions_back():
    single = trained(learner_of(), 5).surrogate
    rollout = single.rollout(POINT, STATE, 3)
    assert rollout.mean.shape == (3, 1, 16)
    assert rollout.spread is None
    stepped = single.predict(POINT, rollout.mean[1]).mean
    np.testing.assert_allclose(rollout.mean[2], stepped, atol=1e-5)


def test_disagreement_is_the_standardised_variance_between_members(surrogate):
    unit = surrogate.problem.space.unit(POINT)
    spread = (
        surrogate.rollout(POINT, STATE, 4).spread / surrogate.ensemble.normalisation.scale.item()
    )
    assert spread.min() > 0
    expected = np.mean(spread**2) / 2  # The spread is that of a sample of two.
    assert surrogate.disagreement(unit[None], STATE[None], 4) == pytest.approx([expected], rel=1e-3)


@pytest.mark.parametrize(
    ("point", "state", "message"),
    [
        ({}, STATE, "has no 'rate'"),
        ({"Rate": 0.2}, STATE, "did you mean 'rate'"),
        ({"rate": "fast"}, STATE, "a number from 0.1 to 0.5"),
        ({"rate": np.nan}, STATE, "rate is nan"),
        ({"rate": None}, STATE, "rate is None"),
        (0.2, STATE, "a dict of parameters"),
        ([], STATE, "empty"),
        (POINT, None, "steps from a state"),
        (POINT, STATE[0], r"(?s)shape \(16,\).*\(1, 16\)"),
        (POINT, STATE.T, r"shape \(16, 1\)"),
        (POINT, STATE * 1j, "real numbers"),
        (POINT, STATE + np.inf, "infinite"),
        ([POINT] * 2, [STATE] * 3, "2 points and 3 states"),
    ],
)
def test_bad_input_is_named(surrogate, point, state, message):
    with pytest.raises(CampaignError, match=message):
        surrogate.predict(point, state)


def test_every_kind_of_parameter_can_condition():
    kinds = {"wall": Choice(("slip", "stick")), "n": Integer(1, 3), "v": Real(1, 9, True, 2)}
    problem = problem_of(space=Space(kinds), conditioning=tuple(kinds))
    untrained, point = learner_of(problem).surrogate, {"wall": "slip", "n": 2, "v": [2, 3]}
    assert np.array_equal(untrained.predict(point, STATE).mean, STATE)
    for wrong, message in [({"wall": "open"}, "'slip', 'stick'"), ({"v": [2]}, "2 numbers")]:
        with pytest.raises(CampaignError, match=message):
            untrained.predict(point | wrong, STATE)


@pytest.mark.slow
def test_a_fresh_process_predicts_the_same_values_and_unpickles_nothing(learner, tmp_path):
    saved(learner, tmp_path)
    np.save(tmp_path / "state.npy", STATE)
    script = f"""
import sys, numpy, ogas_hpc
load, calls = ogas_hpc.load, []
sys.addaudithook(lambda event, _: event == "pickle.find_class" and calls.append(event))
numpy.save("next.npy", load(".").predict({POINT}, state=numpy.load("state.npy")).mean)
assert not calls
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = learner.surrogate.predict(POINT, STATE).mean
    np.testing.assert_allclose(np.load(tmp_path / "next.npy"), expected, atol=1e-6)


def test_loading_takes_the_newest_whole_checkpoint_or_the_one_named(tmp_path, caplog):
    learner = learner_of()
    paths = [saved(trained(learner, 1), tmp_path) for _ in range(2)]
    assert [ogas_hpc.load(str(path)).step for path in (tmp_path, *paths)] == [2, 1, 2]
    shutil.rmtree(paths[1] / "surrogate")
    assert ogas_hpc.load(tmp_path).step == 1
    assert paths[1].name in caplog.text
    with pytest.raises(CampaignError, match="missing"):
        ogas_hpc.load(paths[1])


@pytest.mark.parametrize(("name", "message"), [(".", "no whole checkpoint"), ("x", "no such")])
def test_a_directory_without_a_surrogate_is_named(tmp_path, name, message):
    with pytest.raises(CampaignError, match=message):
        ogas_hpc.load(tmp_path / name)


def test_a_users_model_is_loaded_from_its_file_wherever_that_has_gone(tmp_path):
    file = Path(shutil.copy(own_models.__file__, tmp_path / "mine.py"))
    learner = trained(learner_of(surrogate={"model": f"{file}:noisy"}), 3)
    saved(learner, tmp_path)
    expected = learner.surrogate.predict(POINT, STATE).mean
    assert np.array_equal(ogas_hpc.load(tmp_path).predict(POINT, STATE).mean, expected)
    moved = file.rename(tmp_path / "moved.py")
    with pytest.raises(CampaignError, match=r"mine\.py, which is not there"):
        ogas_hpc.load(tmp_path)
    found = ogas_hpc.load(tmp_path, model=f"{moved}:noisy")
    assert np.array_equal(found.predict(POINT, STATE).mean, expected)
    with pytest.raises(CampaignError, match="weights do not fit"):
        ogas_hpc.load(tmp_path, model=f"{moved}:spectral")


@pytest.mark.parametrize(
    ("name", "message"),
    [("no_module", "returned str"), ("wrong_shape", r"\(2, 2, 16\)"), ("absent", "absent")],
)
def test_a_users_model_that_does_not_fit_is_refused_before_training(name, message):
    with pytest.raises(CampaignError, match=message):
        learner_of(surrogate={"model": f"{own_models.__file__}:{name}"})
