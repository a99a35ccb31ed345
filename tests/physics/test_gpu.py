import numpy as np
import pytest
import torch

from ogas_hpc import pdes
from tests.physics import cases
from tests.physics.cases import FUNCTIONS, batch_of, learner_of, problem_of

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


def own_equation():
    physics = {"equation": f"{FUNCTIONS}:heat", "interval": 0.5, "conserved": ["u"]}
    quantities = {"energy": {"function": f"{FUNCTIONS}:energy"}}
    tables = {"physics": physics, "quantities": quantities, "sampler": {"signal": "energy"}}
    return problem_of("u", (16,), periodic=True), cases.heat(), tables


def built_in_equation():
    campaign = cases.campaign_of(problem_of("u"), problem={"solver": "kolmogorov", "grid": 32})
    problem = pdes.describe_built_in(campaign)
    units = np.random.default_rng(0).random((4, problem.space.dimensions))
    frames = pdes.make("kolmogorov", 32).simulate([problem.space.point(at) for at in units], 2)
    batch = batch_of(np.stack(list(frames), 1), units)
    return problem, batch, {"physics": {"equation": "built-in"}}


def curl_on_a_grid():
    x = np.sin(2 * np.pi * np.arange(16) / 16) * np.ones((16, 1))
    batch = batch_of([[[x, x.T], [x / 2, x.T / 3]]] * 4)
    physics = {"divergence_free": ["u", "v"]}
    return problem_of("uv", (16, 16), periodic=True), batch, {"physics": physics}


def mesh():
    physics = {"equation": f"{FUNCTIONS}:poisson", "divergence_free": ["u", "v"]}
    tables = {
        "physics": physics | {"symmetry": "translation"},
        "quantities": {"drag": {"pressure": "p", "region": "wall", "area": "area"}},
        "sampler": {"signal": "drag"},
    }
    batch = batch_of(cases.uneven(3), geometry=cases.scatter())
    return problem_of("puv", kind="steady"), batch, tables


@pytest.mark.parametrize("case", [own_equation, built_in_equation, curl_on_a_grid, mesh])
def test_physics_on_a_gpu_is_that_on_a_cpu_and_never_waits_for_it(case):
    (problem, batch, tables), scores = case(), []
    for device in ("cpu", "cuda"):
        training = {"optimiser": "adam", "learning_rate": 1e-3}
        learner = learner_of(problem, batch, device, training=training, **tables)
        learner.train(batch)
        torch.cuda.set_sync_debug_mode("error")
        try:
            for each in (batch, None, batch):
                learner.train(each)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        scores.append(learner.collect()[0].values)
    assert scores[1] == pytest.approx(scores[0], rel=0.02, abs=1e-4)
