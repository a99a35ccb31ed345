import numpy as np
import pytest
import torch
from msgspec.structs import replace

import ogas_hpc
from ogas_hpc.domain import Batch
from ogas_hpc.domain.levels import placed
from ogas_hpc.training.kriging import learner_for
from tests.fidelity.levels import campaign_of
from tests.training import meshes
from tests.training.cases import changed, saved

X = np.linspace(0, 1, 8)


def field(units, level):
    """The cheap level is off by far more than a few dozen steps leave unlearned."""
    return (units[:, :1] * X + 2 * level)[:, None]


def scalar(units, level):
    cheap = np.sin(7 * units[:, 0]) * (1 + units[:, 1])
    return (2 * cheap - 1 if level else cheap)[:, None, None]


def learner_of(method, steps, shape, device="cpu", mesh=None):
    campaign, problem = campaign_of(
        fidelity={"method": method, "finetune": 0.7},
        budget={"steps": steps},
        surrogate={"width": 8},
        mesh={"points": meshes.POINTS},
        training={"batch": 4 if mesh else 64, "learning_rate": 0.03},
    )
    return learner_for(campaign, replace(problem, shape=shape, mesh=mesh), torch.device(device))


def taught(method, steps, answer, counts, device="cpu"):
    learner = learner_of(method, steps, answer(np.zeros((1, 2)), 0).shape[1:], device)
    points = np.split(np.random.default_rng(0).random((sum(counts), 2)), counts[:1])
    units = [placed(learner.surrogate.problem, each, level) for level, each in enumerate(points)]
    frames = np.concatenate([answer(each, level) for level, each in enumerate(points)])
    ones = np.ones(len(frames), int)
    batch = Batch(frames[:, None].astype(np.float32), ones, ones.cumsum(), np.concatenate(units))
    learner.normalise([batch])
    for _ in range(steps):
        learner.train(batch)
    return learner


def error(surrogate, answer):
    units = np.random.default_rng(1).random((20, 2))
    predicted = surrogate.predict([{"a": a, "b": b} for a, b in units]).mean
    return np.abs(predicted - answer(units, 1)).mean()


@pytest.mark.parametrize("method", ["flag", "pretrain", "delta"])
def test_a_saved_surrogate_predicts_the_finest_level(method, tmp_path):
    learner = taught(method, 30, field, (40, 24))
    assert error(ogas_hpc.load(saved(learner, tmp_path)), field) < 0.6


def test_co_kriging_learns_rho_from_a_handful_of_accurate_runs(tmp_path):
    mixed, alone = (taught("cokriging", 1, scalar, counts) for counts in ((59, 5), (0, 5)))
    surrogate = ogas_hpc.load(saved(mixed, tmp_path))
    assert error(surrogate, scalar) < 0.03 * error(alone.surrogate, scalar)
    assert 1 + surrogate.ensemble.members[0].levels[1].trend[0, 0] == pytest.approx(2, abs=0.03)


def test_on_meshes_accurate_runs_teach_only_the_correction():
    learner = learner_of("delta", 9, (2,), mesh=meshes.KIND)
    batch, surrogate = meshes.batch(0), learner.surrogate
    batch = changed(batch, units=placed(surrogate.problem, batch.units))
    learner.normalise([batch])
    before = {name: value.clone() for name, value in surrogate.ensemble.named_parameters()}
    learner.train(batch)
    moved = [n for n, value in surrogate.ensemble.named_parameters() if not value.equal(before[n])]
    assert moved and all("networks.1." in name for name in moved)

    point, mesh = {"a": 0.5, "b": 0.5}, meshes.arguments(meshes.run(0))
    whole = surrogate.predict(point, **mesh).mean
    surrogate.ensemble.on_mesh.chunk = 77
    assert surrogate.predict(point, **mesh).mean == pytest.approx(whole, rel=1e-4)
