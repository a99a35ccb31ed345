"""Real ranks, each a process that runs `main` below."""

import os
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
import torch.distributed as dist

from ogas_hpc.training.assessment.evaluation import evaluate
from tests.training.cases import learner_of, rows, trajectories, waves, weights

OWN = f"{Path(__file__).with_name('own_models.py')}:spectral"
MODELS = {"fno": "fno", "complex": OWN}
SHARES = {
    "even": [slice(0, 3), slice(3, 5)],
    "empty": [None, slice(0, 2)],
    "short": [slice(0, 1), slice(1, 2)],
}
pytestmark = pytest.mark.slow

torch.backends.cudnn.allow_tf32 = False  # Its rounding depends on how a batch is shared.


def study(device, rank=None):
    """With no rank, one process takes all the shares."""
    results = {}
    for name, model in MODELS.items():
        for case, shares in SHARES.items():
            share = slice(0, shares[-1].stop) if rank is None else shares[rank]
            learner = learner_of(
                device=device,
                surrogate={"model": model},
                batch=5,
                accumulate=2,
                cuda_graphs=model == "fno",
            )
            learner.normalise([rows(waves(size=5), share)] if share else [])
            parameters = [w for w in learner.surrogate.ensemble.parameters() if w.requires_grad]
            for weight in parameters:  # Behind a last layer of zeros, all gradients are zero.
                weight.data += 0.1 * torch.randn_like(weight)
            held_out = trajectories(rows(waves(9, size=5, frames=4), share)) if share else []
            evaluation = evaluate(learner.surrogate, held_out, rollout=True)
            learner.train(share and rows(waves(1, size=5), share))
            gradients = [weight.grad.cpu().numpy().flatten() for weight in parameters]
            learner.train(share and rows(waves(2, size=5), share))
            results |= {
                f"{name} {case} gradients": np.concatenate(gradients),
                f"{name} {case} weights": weights(learner),
                f"{name} {case} evaluation": np.array(
                    [*msgspec.structs.astuple(evaluation)[:5], *evaluation.rollout]
                ),
                f"{name} {case} simulations": np.array(evaluation.simulations),
            }
    return results


def main(folder, device, rank):
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=int(rank), world_size=2)
    np.savez(Path(folder) / f"{rank}.npz", **study(device, int(rank)))
    dist.destroy_process_group()


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def outcomes(request, tmp_path_factory):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    folder = tmp_path_factory.mktemp("ranks")
    command = [sys.executable, "-m", "tests.training.test_ranks", folder, request.param]
    place = {"cwd": Path(__file__).parents[2], "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}
    ranks = [subprocess.Popen([*command, str(rank)], **place) for rank in range(2)]
    try:
        alone = study(request.param)
        assert [rank.wait(500) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return alone, *(dict(np.load(folder / f"{rank}.npz")) for rank in range(2))


def test_ranks_hold_equal_weights_and_report_one_evaluation(outcomes):
    _, first, second = outcomes
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("case", SHARES)
def test_two_ranks_find_the_gradients_of_one_however_the_batch_is_shared(outcomes, model, case):
    alone, together, _ = outcomes
    expected = alone[f"{model} {case} gradients"]
    assert expected.any()
    assert expected.imag.any() == (model == "complex")
    for result in ("gradients", "evaluation", "simulations"):
        key = f"{model} {case} {result}"
        np.testing.assert_allclose(together[key], alone[key], atol=1e-4 * abs(alone[key]).max())


if __name__ == "__main__":
    main(*sys.argv[1:])
