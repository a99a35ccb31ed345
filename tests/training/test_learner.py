from functools import partial

import numpy as np
import pytest
import torch

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError
from ogas_hpc.store.checkpoints import Checkpoint
from ogas_hpc.training.assessment.evaluation import evaluate
from ogas_hpc.training.directions import orthogonalised
from ogas_hpc.training.learner import pick_device
from ogas_hpc.training.schedule import learning_rate
from tests.training import own_models
from tests.training.cases import (
    changed,
    learner_of,
    problem_of,
    rows,
    saved,
    trained,
    trajectories,
    waves,
)


def gradient(learner):
    return torch.cat([w.grad.flatten() for w in learner.surrogate.ensemble.parameters()])


@pytest.mark.slow
@pytest.mark.parametrize("model", ["unet", "fno", "scot"])
def test_each_model_learns_how_the_parameter_moves_a_wave(model):
    learner = learner_of(steps=150, batch=8, surrogate={"model": model, "width": 16})
    trained(learner, 150, partial(waves, size=8))
    result = evaluate(learner.surrogate, trajectories(waves(999, size=20)))
    assert result.mean < result.persistence / 8  # Without the parameter, 3 is the most.


def test_a_steady_field_is_learned_from_coordinates_and_conditions():
    def fields(seed):
        batch = waves(seed, size=8, frames=1)
        ramps = 300 + batch.units[:, :1] * np.linspace(0, 1, 7) ** 2
        return changed(batch, windows=ramps.astype(np.float32).reshape(8, 1, 1, 7))

    problem = problem_of((1, 7), kind="steady", periodic=False)
    surrogate = trained(learner_of(problem, steps=100, batch=8), 100, fields).surrogate
    result = evaluate(surrogate, trajectories(fields(999)), rollout=True)
    assert result.mean < result.persistence / 10
    expected = 300 + 0.5 * np.linspace(0, 1, 7) ** 2
    assert surrogate.predict({"rate": 0.3}).mean[0] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("model", ["unet", f"{own_models.__file__}:noisy"], ids=["unet", "own"])
def test_twenty_steps_equal_ten_a_restart_and_ten(model, tmp_path):
    make = partial(learner_of, surrogate={"model": model})
    checkpoint = Checkpoint(saved(trained(make(), 10), tmp_path))
    straight, resumed = trained(make(), 20), make()
    resumed.restore({name: checkpoint.read(name) for name in checkpoint.parts})
    assert (resumed.step, resumed.normalised) == (10, True)
    assert resumed.fingerprint() != straight.fingerprint()
    np.testing.assert_equal(trained(resumed, 10).state(), straight.state())
    assert resumed.fingerprint() == straight.fingerprint()


def test_a_saved_state_is_a_copy():
    learner, twin = trained(learner_of(), 2), trained(learner_of(), 2)
    state = learner.state()
    trained(learner, 1)
    np.testing.assert_equal(state, twin.state())


@pytest.mark.parametrize(
    "options",
    [{"accumulate": 3}, {"recompute": True}, {"batch": 7}, {"batch": 9, "accumulate": 20}],
)
def test_saving_memory_or_a_short_batch_leaves_the_gradient_as_it_is(options):
    plain = trained(learner_of(optimiser="adam"), 3)
    other = trained(learner_of(optimiser="adam", **options), 3)
    torch.testing.assert_close(gradient(other), gradient(plain), atol=1e-5, rtol=1e-3)


def test_bf16_takes_nearly_the_same_steps():
    losses = [trained(learner_of(bf16=bf16), 3).collect()[1] for bf16 in (True, False)]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


@pytest.mark.slow
def test_a_model_traces_whole_for_compilation_and_takes_the_same_steps(monkeypatch):
    # This backend traces both passes like the real one, but needs no minute of C compiler.
    monkeypatch.setattr(
        torch, "compile", partial(torch.compile, backend="aot_eager", fullgraph=True)
    )
    compiled, eager = (
        trained(learner_of(problem_of((1, 6)), compile=on), 3, partial(waves, shape=(1, 6)))
        for on in (True, False)
    )
    torch.testing.assert_close(gradient(compiled), gradient(eager))


def test_a_batch_may_be_gathered_in_place():
    copied, in_place = trained(learner_of(), 1), trained(learner_of(), 0)
    staging = in_place.staging()
    assert (staging.shape, staging.ctypes.data % 64) == ((4, 3, 1, 16), 0)
    staging[:] = waves().windows
    in_place.train(changed(waves(), windows=staging))
    assert in_place.fingerprint() == copied.fingerprint()


def test_frames_past_a_windows_length_count_for_nothing():
    batch = changed(waves(), lengths=np.array([3, 2, 1, 2]))
    spoilt = batch.windows.copy()
    spoilt[1, 2:], spoilt[2, 1:] = 50, -50
    clean = trained(learner_of(), 2, lambda _: batch)
    other = trained(learner_of(), 2, lambda _: changed(batch, windows=spoilt))
    assert clean.fingerprint() == other.fingerprint()
    assert other.collect()[0].simulations.tolist() == [0, 1, 3] * 2


@pytest.mark.parametrize("signal", ["loss", "uncertainty"])
def test_a_score_is_the_signal_at_the_last_real_frame(signal):
    members = 1 if signal == "loss" else 2
    learner = trained(learner_of(sampler={"signal": signal}, surrogate={"members": members}), 5)
    learner.collect()
    batch, surrogate, expected = (
        changed(waves(), lengths=np.array([3, 2, 3, 2])),
        learner.surrogate,
        [],
    )
    mean, scale = (getattr(surrogate.ensemble.normalisation, n).item() for n in ("mean", "scale"))
    for window, length, unit in zip(batch.windows, batch.lengths, batch.units, strict=True):
        rollout = surrogate.rollout(surrogate.problem.space.point(unit), window[0], length - 1)
        target = window[length - 1]
        if signal == "loss":
            expected.append(
                np.linalg.norm(rollout.mean[-1] - target) / np.linalg.norm(target - mean)
            )
        else:
            expected.append(np.mean((rollout.spread[-1] / scale) ** 2) / 2)
    learner.train(batch)
    scores, _ = learner.collect()
    assert scores.values == pytest.approx(expected, rel=1e-3)
    assert scores.step == 6
    assert np.array_equal(scores.units, batch.units)
    assert learner.collect() == (None, None)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_step_that_is_not_finite_changes_no_weight_and_training_goes_on(poison, caplog):
    learner, batch = trained(learner_of(weight_decay=0.1), 3), waves()
    before = learner.fingerprint()
    batch.windows[1, 0, 0, 5] = poison
    learner.train(batch)
    assert learner.fingerprint() == before != trained(learner, 2).fingerprint()
    assert all(np.isfinite(part).all() for part in learner.state()["optimiser"].values())
    scores, loss = learner.collect()
    assert np.isfinite([*scores.values, loss]).all()
    assert "not finite" in caplog.text


def test_a_step_without_data_changes_no_weight():
    learner = trained(learner_of(), 3)
    before = learner.fingerprint()
    learner.train(None)
    learner.train(rows(waves(), slice(0)))
    assert (learner.fingerprint(), learner.step) == (before, 5)


def test_a_spike_is_clipped_at_a_multiple_of_the_moving_norm():
    learner = trained(learner_of(loss="mse", clip=3), 5)
    moving = learner.state()["optimiser"]["norm"]
    learner.train(changed(waves(), windows=1e3 * waves().windows))
    assert gradient(learner).norm().item() == pytest.approx(3 * moving, rel=1e-4)


def test_the_rate_warms_up_then_decays_as_a_cosine():
    def rates(steps, warmup, at):
        settings = {"budget": {"steps": steps}, "training": {"warmup": warmup, "learning_rate": 1}}
        campaign = Campaign.model_validate({"problem": {"solver": "kdv1d"}} | settings)
        return [learning_rate(campaign, step) for step in at]

    assert rates(100, 0.1, [0, 4, 9, 10, 55, 100, 150]) == pytest.approx(
        [0.1, 0.5, 1, 1, 0.5, 0, 0]
    )
    assert rates(1, 0, [0]) == rates(1, 1, [0]) == [1]


@pytest.mark.parametrize("shape", [(16, 100), (100, 16), (128, 1152)])
@pytest.mark.parametrize("rank", [1, 8])
def test_muon_evens_out_a_gradients_directions_and_invents_none(shape, rank):
    torch.manual_seed(0)
    matrix = 1e-6 * torch.randn(shape[0], rank) @ torch.randn(rank, shape[1])
    values = torch.linalg.svdvals(orthogonalised(matrix[None]))[0]
    assert 0.6 < values[rank - 1] <= values[0] < 1.25
    assert values[rank] < 0.01


def test_the_papers_recipe_takes_the_steps_of_torchs_adam():
    learner = trained(learner_of(loss="mse", optimiser="adam", learning_rate=1e-3), 0)
    ours = list(learner.surrogate.ensemble.parameters())
    twins = [weight.detach().clone() for weight in ours]
    adam = torch.optim.Adam(twins)
    for step in range(4):
        trained(learner, 1)
        for twin, weight in zip(twins, ours, strict=True):
            twin.grad = weight.grad.clone()
        adam.param_groups[0]["lr"] = learning_rate(learner._campaign, step)
        adam.step()
    torch.testing.assert_close(ours, twins, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("asked", "visible", "device"),
    [(0, 4, "cpu"), (4, 4, "cuda:3"), (4, 1, "cuda:0"), (4, 0, None)],
)
def test_local_rank_three_picks_a_device_that_it_sees(monkeypatch, asked, visible, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: visible > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
    settings = {"problem": {"solver": "kdv1d"}, "cluster": {"trainer": {"gpus": asked}}}
    campaign = Campaign.model_validate(settings)
    if device:
        assert pick_device(campaign, 3) == torch.device(device)
    else:
        with pytest.raises(CampaignError, match="finds none"):
            pick_device(campaign, 3)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["unet", "fno", "scot"])
def test_each_paper_size_model_takes_a_step_on_paper_size_frames(model):
    shape, size = (1, 256, 256), {"model": model, "size": "paper", "width": None}
    learner = learner_of(problem_of(shape), surrogate=size, batch=1, unroll=1, optimiser="adam")
    batch = waves(size=1, shape=shape, frames=2)
    result = evaluate(trained(learner, 1, lambda _: batch).surrogate, trajectories(batch))
    assert result.mean < result.persistence


def test_training_that_is_never_finite_again_stops_the_campaign():
    learner = trained(learner_of(), 2)
    broken = changed(waves(), windows=waves().windows * np.float32("nan"))
    with pytest.raises(CampaignError, match="not been finite for 100 steps"):
        for _ in range(100):
            learner.collect()
            learner.train(broken)
        learner.collect()
