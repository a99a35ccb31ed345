"""Whole campaigns in which every role uses a GPU."""

import pytest
import torch

import ogas_hpc

pytestmark = [
    pytest.mark.slow,
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]


def test_solvers_trainer_and_sampler_share_a_gpu_and_the_result_loads_on_a_cpu(campaign):
    gpus = {f"cluster.{role}.gpus": 1 for role in ("solvers", "trainer", "sampler")}
    sizes = {"budget.simulations": 200, "budget.steps": 3000, "checkpoint.every_steps": 500}
    run = campaign({**gpus, **sizes, "problem.solver": "ks2d", "problem.batch": 4})
    run.submit()
    run.reach(1000)
    run.command("ogas", "cancel", run.path)
    run.resume()
    errors = run.assert_finished()["evaluation"]
    assert errors["mean"] < errors["persistence"] / 5
    assert any(each["source"] == "generated" for each in run.ask("simulations"))
    assert ogas_hpc.load(run.path).step == 3000
