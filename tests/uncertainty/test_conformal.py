import numpy as np
import pytest

from ogas_hpc.config.calibration import CalibrationSettings
from ogas_hpc.domain import CampaignError
from ogas_hpc.uncertainty.conformal import bound, needed


@pytest.mark.parametrize(
    ("count", "level", "rank"),
    [(9, 0.9, 9), (19, 0.95, 19), (100, 0.9, 91), (99, 0.55, 55), (1, 0.5, 1), (99, 0.07, 7)],
)
def test_the_bound_is_the_score_of_the_conformal_rank(count, level, rank):
    scores = np.random.default_rng(0).permutation(count) + 1.0
    assert bound(scores, level) == bound(scores, np.float32(level)) == rank


@pytest.mark.parametrize(("level", "fewest"), [(0.5, 1), (0.8, 4), (0.9, 9), (0.99, 99)])
def test_one_score_too_few_gives_an_infinite_bound(level, fewest):
    assert needed(level) == fewest
    assert bound(np.ones(fewest), level) == 1
    assert bound(np.ones(fewest - 1), level) == np.inf


@pytest.mark.parametrize("level", [90, 1, 0, -0.5, "0.9", True, float("nan")])
def test_a_level_is_a_share(level):
    with pytest.raises(CampaignError, match="between 0 and 1"):
        bound(np.ones(5), level)


def test_the_default_set_is_modest_and_reaches_95_percent():
    counts = [CalibrationSettings().count(budget) for budget in (10, 200, 400, 10_000)]
    assert counts == [20, 50, 100, 100]
    assert counts[0] >= needed(0.95)
