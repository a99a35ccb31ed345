import msgspec
import numpy as np
import pytest

from ogas_hpc.domain import Trajectory
from ogas_hpc.training.assessment.evaluation import evaluate
from tests.training.cases import learner_of, trained, trajectories, waves


@pytest.fixture(scope="module")
def surrogate():
    return trained(learner_of(surrogate={"members": 2}), 5).surrogate


def errors(predictions, targets):
    return np.linalg.norm(predictions - targets, axis=(1, 2)) / np.linalg.norm(targets, axis=(1, 2))


def test_the_statistics_are_those_of_what_users_get_from_predict(surrogate):
    held_out = [*trajectories(waves(7, frames=5)), *trajectories(waves(8, size=2, frames=3))]
    steps, still, drifts = [], [], np.full((6, 4), np.nan)
    for drift, each in zip(drifts, held_out, strict=True):
        point, frames = surrogate.problem.space.point(each.unit), each.frames
        steps.extend(errors(surrogate.predict(point, frames[:-1]).mean, frames[1:]))
        still.extend(errors(frames[:-1], frames[1:]))
        rollout = surrogate.rollout(point, frames[0], len(frames) - 1).mean
        drift[: len(rollout)] = errors(rollout, frames[1:])
    result = evaluate(surrogate, iter(held_out), rollout=True)
    expected = np.mean(steps), np.std(steps), np.percentile(steps, 99), max(steps), np.mean(still)
    assert msgspec.structs.astuple(result)[:5] == pytest.approx(expected, rel=1e-4)
    assert result.rollout == pytest.approx(np.nanmean(drifts, axis=0), rel=1e-4)
    assert (result.simulations, result.step) == (6, 5)


def test_a_cap_on_transitions_spreads_them_over_the_trajectory():
    frames = np.arange(1, 10, dtype=np.float32)[:, None, None] * np.ones((1, 16), np.float32)
    result = evaluate(learner_of().surrogate, [Trajectory(0, np.zeros(2), frames)], transitions=2)
    assert result.mean == pytest.approx((1 / 4 + 1 / 8) / 2)


@pytest.mark.parametrize("factors", [[1, 0, 0], [1, 1e-30, 0], [3e38, 1, 1], [1]])
def test_zero_targets_blow_ups_and_single_frames_give_finite_statistics(surrogate, factors):
    frames = waves().windows[0, : len(factors)] * np.float32(factors)[:, None, None]
    result = evaluate(surrogate, [Trajectory(0, np.zeros(2), frames)], rollout=True)
    assert msgspec.json.encode(result).count(b"null") == 1 and result.uncertainty is None
    assert (result.max > 1e6) == (factors[0] > 1)


def test_no_trajectories_count_as_none(surrogate):
    assert evaluate(surrogate, [], rollout=True).simulations == 0
