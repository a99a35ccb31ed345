from functools import partial

import numpy as np
import pytest
import torch

import ogas_hpc
from ogas_hpc.training.assessment.evaluation import evaluate
from tests.training.cases import (
    changed,
    learner_of,
    problem_of,
    saved,
    trained,
    trajectories,
    waves,
    weights,
)

GRAPHS = {"cuda_graphs": True}
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.mark.parametrize("model", ["unet", "fno", "scot"])
@pytest.mark.parametrize(
    "options", [{"cuda_graphs": False}, {}, GRAPHS | {"accumulate": 2, "recompute": True}]
)
def test_steps_on_a_gpu_are_those_of_a_cpu(model, options):
    make = partial(learner_of, surrogate={"model": model}, optimiser="adam", learning_rate=1e-3)
    on_cpu, on_gpu = trained(make(), 8), trained(make(device="cuda", **options), 8)
    assert on_gpu.collect()[0].values == pytest.approx(on_cpu.collect()[0].values, rel=0.01)
    assert np.mean(abs(weights(on_gpu) - weights(on_cpu))) < 1e-4


@pytest.mark.parametrize("graphs", [True, False])
def test_no_step_waits_for_the_gpu(graphs):
    learner = trained(learner_of(device="cuda", cuda_graphs=graphs), 2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trained(learner, 5).train(None)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(learner.collect()[0].values) == 7 * 4


def test_a_replayed_step_that_is_not_finite_changes_no_weight():
    learner = trained(learner_of(device="cuda", **GRAPHS), 3)
    before = learner.fingerprint()
    learner.train(changed(waves(), windows=waves().windows * np.float32("nan")))
    assert learner.fingerprint() == before != trained(learner, 1).fingerprint()


@pytest.mark.parametrize("options", [{}, GRAPHS | {"bf16": True, "compile": True}])
def test_what_a_gpu_learns_resumes_there_and_predicts_on_a_cpu(tmp_path, options):
    make = partial(learner_of, device="cuda", steps=300, batch=16, **options)
    first, second, draw = make(), make(), partial(waves, size=16)
    second.restore(trained(first, 150, draw).state())
    saved(trained(second, 150, draw), tmp_path)
    held_out = trajectories(waves(999, size=16))
    on_gpu = evaluate(second.surrogate, held_out, rollout=True)
    assert on_gpu.mean < on_gpu.persistence / 10
    assert evaluate(ogas_hpc.load(tmp_path), held_out).mean == pytest.approx(on_gpu.mean, abs=1e-3)


@pytest.mark.parametrize("model", ["unet", "fno", "scot"])
def test_paper_size_models_learn_from_paper_size_frames(model):
    shape, size = (2, 256, 256), {"model": model, "size": "paper", "width": None}
    learner = learner_of(problem_of(shape), device="cuda", surrogate=size, steps=100)
    batch = waves(shape=shape)
    first = trained(learner, 1, lambda _: batch).collect()[1]
    trained(learner, 98, lambda _: batch).collect()
    assert trained(learner, 1, lambda _: batch).collect()[1] < 0.9 * first
