import copy
import warnings

import numpy as np
import pytest
from msgspec.structs import replace

import ogas_hpc
from ogas_hpc.domain import CampaignError
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.training.assessment.evaluation import evaluate
from ogas_hpc.uncertainty import BandWarning
from tests.training import meshes
from tests.training.cases import saved, trained
from tests.uncertainty.cases import (
    POINT,
    SIZES,
    calibrated,
    inside,
    learner,
    points_of,
    runs,
    unlike_waves,
)

RUNS = 39
STATE = runs(0, 1)[0].frames[0]


@pytest.fixture(scope="module")
def pair():
    return learner(members=2)


@pytest.fixture(scope="module")
def surrogate(pair):
    return calibrated(pair, runs(100, 8), runs(101, RUNS))


@pytest.mark.parametrize("width", ["scaled", "constant"])
def test_a_rollout_band_holds_exactly_its_rank_of_the_calibration_runs(surrogate, width):
    own = runs(101, RUNS)
    frames = np.stack([run.frames for run in own])
    for steps in (2, 5):
        # Between two ranks, so that rounding cannot decide a run's fate.
        held = [
            inside(
                surrogate.rollout(
                    points_of(surrogate, own), frames[:, 0], steps, level=level, width=width
                ),
                frames[:, 1 : steps + 1],
            )
            .all((1, 2, 3))
            .sum()
            for level in (0.5, 0.9)
        ]
        assert held[0] in (19, 20)
        assert held[1] in (35, 36)


@pytest.mark.filterwarnings("ignore::ogas_hpc.uncertainty.BandWarning")
@pytest.mark.parametrize("width", ["scaled", "constant"])
def test_bands_hold_fresh_runs_at_about_their_level(surrogate, width):
    fresh = runs(102, 400)
    frames, points = np.stack([run.frames for run in fresh]), points_of(surrogate, fresh)
    field, pointwise = (
        surrogate.predict(points, frames[:, 2], level=0.8, band=band, width=width)
        for band in ("field", "pointwise")
    )
    assert inside(field, frames[:, 3]).all((1, 2)).mean() == pytest.approx(0.8, abs=0.15)
    assert inside(pointwise, frames[:, 3]).mean((0, 2)) == pytest.approx(0.8, abs=0.15)
    assert (pointwise.upper < field.upper).all()
    assert field.guaranteed.mean() > 0.98


def test_each_channel_has_a_band_of_its_own_scale(surrogate):
    band = surrogate.predict(POINT, STATE, level=0.9)
    large, small = ((band.upper - band.lower) / SIZES).mean(1)
    assert 0.2 < large / small < 5
    assert band.lower.shape == band.mean.shape == STATE.shape
    assert (band.guaranteed, band.caveats) == (True, [])


def test_the_default_width_follows_the_spread(surrogate):
    default, constant = (
        surrogate.predict(POINT, [STATE, STATE / 2], level=0.9, width=width)
        for width in (None, "constant")
    )
    np.testing.assert_allclose(*(constant.upper - constant.mean), rtol=1e-4)
    assert not np.allclose(*((default.upper - default.mean) / SIZES), rtol=1e-2)


def test_too_few_runs_give_an_infinite_band_and_say_how_many_are_needed(surrogate):
    with pytest.warns(BandWarning, match="needs 99 calibration simulations, and there are 39"):
        band = surrogate.predict(POINT, STATE, level=0.99)
    assert np.isneginf(band.lower).all()
    assert np.isposinf(band.upper).all()
    with pytest.warns(BandWarning, match="of 6 steps; they last for 5"):
        assert np.isposinf(surrogate.rollout(POINT, STATE, 6, level=0.9).upper).all()


@pytest.mark.parametrize(
    ("point", "state", "cause"),
    [
        ({"rate": 0.6}, STATE, "rate is outside its range"),
        ({"rate": 0.3, "phase": 7}, STATE, "phase is outside its range"),
        (POINT, 10 * STATE, "the state is unlike"),
        (POINT, STATE + SIZES, "the state is unlike"),
        (POINT, STATE * np.resize([1, -1], 16), "the state is unlike"),
    ],
)
def test_a_prediction_unlike_the_calibrated_ones_is_flagged(surrogate, point, state, cause):
    with pytest.warns(BandWarning, match=f"no guarantee: {cause}"):
        band = surrogate.predict([POINT, point], [STATE, state], level=0.9)
    assert band.guaranteed.tolist() == [True, False]
    assert any(cause in caveat for caveat in band.caveats)


def test_a_point_that_the_constraint_leaves_out_is_flagged(pair, tmp_path):
    (tmp_path / "rule.py").write_text("def allowed(point):\n    return point['rate'] < 0.4\n")
    own = copy.copy(pair)
    own.surrogate = copy.copy(pair.surrogate)
    problem = pair._campaign.problem.model_copy(
        update={"constraint": f"{tmp_path}/rule.py:allowed"}
    )
    surrogate = calibrated(own, [], runs(101, 9), problem=problem)
    with pytest.warns(BandWarning, match="problem.constraint"):
        band = surrogate.predict([{"rate": 0.39}, {"rate": 0.42}], STATE, level=0.9)
    assert band.guaranteed.tolist() == [True, False]


@pytest.mark.parametrize(
    ("wish", "message"),
    [
        ({"band": "pointwise"}, "needs a level"),
        ({"level": 0.9, "band": "pointwize"}, "did you mean pointwise"),
        ({"level": 0.9, "band": "rollout"}, r"use rollout\("),
        ({"level": 0.9, "width": "fixed"}, "no width 'fixed'"),
    ],
)
def test_a_bad_wish_is_named(surrogate, wish, message):
    with pytest.raises(CampaignError, match=message):
        surrogate.predict(POINT, STATE, **wish)


def test_bands_are_saved_with_the_weights_until_training_goes_on(tmp_path):
    one = learner(steps=2)
    surrogate = calibrated(one, runs(100, 2), runs(101, 9))
    loaded = ogas_hpc.load(saved(one, tmp_path))
    before, after = (each.predict(POINT, STATE, level=0.9) for each in (surrogate, loaded))
    np.testing.assert_array_equal(before.upper, after.upper)
    with pytest.raises(CampaignError, match="no spread"):
        loaded.predict(POINT, STATE, level=0.9, width="scaled")
    trained(one, 1, unlike_waves)
    for stale in (surrogate, ogas_hpc.load(saved(one, tmp_path))):
        with pytest.raises(CampaignError, match="step 3 is not calibrated"):
            stale.predict(POINT, STATE, level=0.9)


def test_a_rollout_is_calibrated_on_the_runs_that_last_as_long():
    own = [*runs(101, 5, frames=5), *runs(102, 5, frames=3), *runs(103, 2, frames=1)]
    surrogate = calibrated(learner(steps=2), [], own)
    assert surrogate.calibration.simulations == 10
    assert np.isfinite(surrogate.rollout(POINT, STATE, 2, level=0.9).upper).all()
    assert np.isfinite(surrogate.rollout(POINT, STATE, 4, level=0.8).upper).all()
    with pytest.warns(BandWarning, match="they last for 2"):
        surrogate.rollout(POINT, STATE, 4, level=0.9)


def test_with_every_calibration_run_failed_the_band_is_infinite():
    surrogate = calibrated(learner(steps=1), [], [])
    with pytest.warns(BandWarning, match="there are 0"):
        assert np.isposinf(surrogate.predict(POINT, STATE, level=0.5).upper).all()


def test_the_fitted_scale_mends_the_curve_and_bands_are_checked(surrogate):
    checked = evaluate(surrogate, runs(104, 20), coverage=True).uncertainty
    raw, scaled = (
        np.abs(np.subtract(shares, checked.levels)).max()
        for shares in (checked.curve.raw, checked.curve.scaled)
    )
    assert scaled < min(raw, 0.2)
    assert list(checked.bands) == ["scaled", "constant"]
    for band in checked.bands.values():
        assert band.held == pytest.approx(checked.levels, abs=0.25)
        assert band.width == sorted(band.width)


def test_meshes_of_several_sizes_have_bands_and_others_are_flagged():
    own = [meshes.run(seed, 200 + 10 * seed) for seed in range(19)]
    surrogate = calibrated(meshes.learner(model="mlp", steps=2, members=2), own[:2], own)

    def band(run, **more):
        (point,) = points_of(surrogate, [run])
        return surrogate.predict(point, level=0.8, **meshes.arguments(run), **more)

    with warnings.catch_warnings(action="error"):
        assert sum(inside(band(run), run.frames[0]).all() for run in own) in (15, 16)
    moved = replace(own[0].meshes[0], positions=own[0].meshes[0].positions + 1)
    for other in (meshes.run(0, 3000), replace(own[0], meshes=(moved,))):
        with pytest.warns(BandWarning, match="the mesh is unlike"):
            assert not band(other).guaranteed
    with pytest.warns(BandWarning, match="not on `at`"):
        assert band(own[0], at=meshes.arguments(own[1], slice(3))).upper.shape == (2, 3)


def test_moving_meshes_are_calibrated_while_they_stay_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("ogas_hpc.store.entries.READ_WHOLE", 0)
    own, store = [meshes.run(seed, frames=3) for seed in range(4)], HeldOut(tmp_path)
    for run in own:
        moved = [replace(run.meshes[0], positions=run.meshes[0].positions + t) for t in range(3)]
        store.add(replace(run, meshes=tuple(moved)))
    store.flush()
    lazy = list(store.trajectories())
    surrogate = calibrated(meshes.learner("transient", steps=2, model="mlp"), lazy[:1], lazy)
    bands = [
        surrogate.rollout(point, run.frames[0], 2, level=0.6, **meshes.arguments(run))
        for point, run in zip(points_of(surrogate, own), own, strict=True)
    ]
    held = [inside(band, run.frames[1:]).all() for band, run in zip(bands, own, strict=True)]
    assert sum(held) in (2, 3)
