import numpy as np
import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.domain import CampaignError
from tests.training.cases import changed, learner_of, rows, trained, waves, weights

LOSSES = """
def squared(prediction, target):
    return (prediction - target).square().flatten(1).mean(1)

def relative(prediction, target):
    return (prediction - target).flatten(1).norm(dim=1) / target.flatten(1).norm(dim=1)

def physical(prediction, target, scale, conditions, mean, previous):
    assert len(conditions) == len(target)
    return (0 * prediction + (target - previous) * scale + mean).flatten(1).mean(1)

def averaged(prediction, target):
    return squared(prediction, target).mean()

def detached(prediction, target):
    return squared(prediction, target).detach()

def greedy(prediction, target, epoch): ...
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "losses.py").write_text(LOSSES)
    return tmp_path / "losses.py"


def test_a_users_mean_square_trains_as_ours_does(file):
    ours, theirs = (
        trained(learner_of(loss=loss, surrogate={"members": 2}), 3)
        for loss in ("mse", f"{file}:squared")
    )
    np.testing.assert_allclose(weights(theirs), weights(ours), atol=1e-6)
    assert not np.allclose(
        weights(theirs), weights(trained(learner_of(surrogate={"members": 2}), 3))
    )


def test_padding_does_not_spoil_a_loss_that_divides_by_the_target(file):
    learner = trained(learner_of(loss=f"{file}:relative"), 0)
    before = weights(learner)
    learner.train(rows(waves(), slice(2)))
    assert np.isfinite(weights(learner)).all()
    assert (weights(learner) != before).any()


def test_a_loss_can_work_in_the_solvers_units(file):
    def rising(seed):
        batch = waves(seed, frames=2)
        return changed(batch, windows=batch.windows + np.float32([100, 107])[:, None, None])

    learner = trained(learner_of(loss=f"{file}:physical", unroll=1), 1, rising)
    assert learner.collect()[1] == pytest.approx(7 + 103.5)


@pytest.mark.parametrize(
    ("name", "words"),
    [("averaged", "one value for each sample"), ("detached", "no gradient"), ("greedy", "epoch")],
)
def test_a_loss_that_cannot_train_is_refused(file, name, words):
    with pytest.raises(CampaignError, match=words):
        trained(learner_of(loss=f"{file}:{name}"), 1)


@pytest.mark.parametrize(("loss", "words"), [("mze", "mean mse"), ("losses.py:square", "squared")])
def test_a_misnamed_loss_is_refused_at_submission(file, loss, words):
    campaign = file.with_name("campaign.toml")
    campaign.write_text(f'problem.solver = "kdv1d"\ntraining.loss = "{loss}"')
    with pytest.raises(CampaignError, match=words):
        read_campaign(campaign)
