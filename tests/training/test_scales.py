"""Fields of any scale."""

import numpy as np
import pytest

from ogas_hpc.training.assessment.evaluation import evaluate
from tests.training.cases import changed, learner_of, problem_of, trained, trajectories, waves


def rescaled(scales, offsets):
    def draw(seed):
        batch = waves(seed, shape=(len(scales), 16))
        windows = batch.windows * np.array(scales)[:, None] + np.array(offsets)[:, None]
        return changed(batch, windows=windows.astype(np.float32))

    return draw


def learned(draw, steps):
    problem = problem_of(draw(0).windows.shape[2:])
    return trained(learner_of(problem, steps=steps, learning_rate=1e-2), steps, draw)


def test_channels_of_any_units_are_learned_alike():
    scales, offsets = np.array([[1e-6], [1e2], [1e-25]]), np.array([[2e-5], [1e5], [0]])
    draws = rescaled([1, 1, 1], [0, 0, 0]), rescaled(scales[:, 0], offsets[:, 0])
    plain, scaled = (
        learned(draw, 10).surrogate.predict({"rate": 0.3}, draw(99).windows[0, 0]).mean
        for draw in draws
    )
    assert abs(plain - draws[0](99).windows[0, 0]).max() > 0.05
    np.testing.assert_allclose((scaled - offsets) / scales, plain, atol=5e-3)


def test_constant_and_zero_channels_stay_exactly_as_they_are():
    draw = rescaled([1e-6, 0, 0], [0, 101325.3, 0])
    state = draw(99).windows[0, 0]
    predicted = learned(draw, 10).surrogate.predict({"rate": 0.3}, state).mean
    assert np.array_equal(predicted[1:], state[1:])
    assert not np.array_equal(predicted[0], state[0])


def test_a_channel_that_wakes_up_after_the_normalisation_is_still_learned():
    learner, draw = learner_of(problem_of((2, 16)), steps=80), rescaled([1, 1], [0, 0])
    learner.normalise([rescaled([1, 0], [0, 0])(0)])
    result = evaluate(trained(learner, 80, draw).surrogate, trajectories(draw(99)))
    assert result.mean < result.persistence / 2


def test_frames_that_are_all_zero_give_finite_losses_and_no_error():
    learner = learned(rescaled([0], [0]), 3)
    assert learner.collect()[1] == pytest.approx(0, abs=1e-9)
    assert evaluate(learner.surrogate, trajectories(rescaled([0], [0])(9))).max == 0


def test_a_small_spread_on_a_large_offset_is_measured():
    learner = learned(rescaled([0.5], [1e5]), 1)
    assert learner.surrogate.ensemble.normalisation.scale.item() == pytest.approx(
        0.5**1.5, rel=0.01
    )


def test_no_batch_fits_nothing():
    learner = learner_of()
    learner.normalise([])
    assert not learner.normalised
