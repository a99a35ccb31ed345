import numpy as np
import pytest

import ogas_hpc
from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError
from tests.training import meshes
from tests.training.cases import changed, learner_of, problem_of, saved, trained, waves, weights
from tests.uncertainty.cases import POINT, SIZES, learner, runs


@pytest.mark.parametrize("model", ["unet", "fno", "scot"])
def test_dropout_gives_a_spread_that_neither_batches_nor_loading_change(model, tmp_path):
    one = learner(steps=3, model=model, dropout=0.2)
    states = runs(0, 1)[0].frames
    batch = one.surrogate.predict(POINT, states)
    alone = ogas_hpc.load(saved(one, tmp_path)).predict(POINT, states[3])
    assert (batch.spread / SIZES).mean() > 1e-5
    np.testing.assert_allclose(alone.mean / SIZES, batch.mean[3] / SIZES, atol=1e-6)
    np.testing.assert_allclose(alone.spread / SIZES, batch.spread[3] / SIZES, atol=1e-6)


def test_dropout_on_a_mesh_does_not_depend_on_chunks():
    surrogate = meshes.learner(dropout=0.2, reads_mesh=True).surrogate
    point, mesh = {"rate": 0.3, "phase": 0.5}, meshes.arguments(meshes.run(0, 600))
    whole = surrogate.predict(point, **mesh)
    surrogate.ensemble.on_mesh.chunk = 250
    assert whole.spread.mean() > 1e-4
    np.testing.assert_allclose(surrogate.predict(point, **mesh).spread, whole.spread, atol=2e-5)


def test_training_with_dropout_repeats():
    first, second = (weights(learner(steps=3, dropout=0.2)) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_dropout_needs_a_layer_to_drop_from(tmp_path):
    (tmp_path / "model.py").write_text(
        "import torch\n"
        "class Model(torch.nn.Conv1d):\n"
        "    def forward(self, x, conditions): return super().forward(x)\n"
        "def build(layout): return Model(2, 2, 1)\n"
    )
    with pytest.raises(CampaignError, match="no layer that drops"):
        learner(model=f"{tmp_path}/model.py:build", dropout=0.1)


@pytest.mark.slow
def test_scatter_finds_the_noise_and_leaves_it_out_of_the_spread():
    noise = np.repeat([0.1, 0.4], 8)

    def noisy(seed):
        batch = waves(seed, size=16, frames=1)
        shape = 0.5 * np.sin(np.arange(16) * np.pi / 8) + noise * np.random.default_rng(
            seed
        ).normal(size=(16, 16))
        return changed(batch, windows=shape[:, None, None].astype(np.float32))

    settings = {"members": 2, "scatter": True, "model": "fno"}
    fresh = learner_of(problem_of(kind="steady"), steps=150, surrogate=settings, batch=16)
    prediction = trained(fresh, 150, noisy).surrogate.predict(POINT)
    quiet, loud = prediction.scatter[0, 2:6].mean(), prediction.scatter[0, 10:14].mean()
    assert (quiet, loud) == pytest.approx((0.1, 0.4), rel=0.2)
    assert prediction.spread[0, 10:14].mean() < loud / 5


def test_scatter_changes_neither_losses_nor_scores():
    settings = [{"members": 2, "scatter": on} for on in (False, True)]
    learners = [learner_of(surrogate=each, sampler={"signal": "loss"}) for each in settings]
    plain, noisy = (trained(each, 3).collect() for each in learners)
    np.testing.assert_allclose(noisy[0].values, plain[0].values, rtol=1e-3)
    assert noisy[1] == pytest.approx(plain[1], rel=1e-3)


def test_a_noisy_solver_is_steered_by_the_spread():
    given = {"problem": {"solver": "kdv1d"}, "surrogate": {"scatter": True}}
    campaign = Campaign.model_validate(given)
    assert (campaign.sampler.signal, campaign.surrogate.members) == ("uncertainty", 2)
