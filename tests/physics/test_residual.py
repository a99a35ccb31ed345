import numpy as np
import pytest
import torch
from msgspec.structs import replace

from ogas_hpc import pdes
from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.domain import CampaignError
from ogas_hpc.physics.equations import BuiltInMotion, UsersBalance
from ogas_hpc.store.checkpoints import Checkpoint
from ogas_hpc.surrogates.cloud import Cloud
from tests.physics import cases
from tests.physics.cases import FUNCTIONS, batch_of, learner_of, problem_of
from tests.training.cases import saved

HEAT = {"equation": f"{FUNCTIONS}:heat", "interval": 0.5}
POISSON = {"equation": f"{FUNCTIONS}:poisson"}


@pytest.mark.parametrize("name", ["kdv1d", "ks1d", "ks2d", "gray_scott", "kolmogorov"])
def test_a_built_in_solvers_frames_obey_the_built_in_equation(name):
    grid = 64 if "1d" in name else 32
    campaign = cases.campaign_of(problem_of("u"), problem={"solver": name, "grid": grid})
    problem, solver = pdes.describe_built_in(campaign), pdes.make(name, grid)
    units = np.random.default_rng(0).random((2, problem.space.dimensions))
    *_, start, end = solver.simulate([problem.space.point(unit) for unit in units], 3)
    first = torch.tensor(start)
    later = BuiltInMotion(problem, torch.device("cpu")).later(first, first, units, 24).numpy()
    assert np.linalg.norm(later - end) < 0.02 * np.linalg.norm(end - start)


@pytest.mark.parametrize("periodic", [True, False])
def test_an_equation_is_accepted_only_if_the_frames_obey_it(periodic):
    problem, batch = problem_of("u", (16,), periodic=periodic), cases.heat(periodic=periodic)
    learner = learner_of(problem, batch, physics=HEAT)
    assert learner.state()["optimiser"]["residual"]["substeps"] > 1
    with pytest.raises(CampaignError, match="residual of the solver's own frames"):
        learner_of(problem, batch, physics=HEAT | {"interval": 0.25})


def bumps(x, y):
    return np.linspace(0.5, 2, 4).reshape(4, 1, 1, *[1] * x.ndim) * np.sin(x) * np.sin(y)


def test_a_steady_equation_is_accepted_only_if_the_frames_obey_it():
    batch = batch_of(bumps(*np.meshgrid(*[(np.arange(12) + 0.5) / 4] * 2, indexing="ij")))
    problem = problem_of("u", (12, 12), kind="steady")
    learner = learner_of(problem, batch, physics=POISSON | {"lengths": [3, 3]})
    learner.train(batch)
    assert learner.state()["optimiser"]["residual"]["norms"].all()
    with pytest.raises(CampaignError, match="residual of the solver's own frames"):
        learner_of(problem, batch, physics=POISSON)


def test_derivatives_on_a_mesh_are_exact():
    cloud = Cloud.of(cases.scatter(), "cpu")
    x, y = cloud.positions.requires_grad_().unbind(1)
    equation = UsersBalance(problem_of("u", kind="steady"), PhysicsSettings(**POISSON))
    frames, shares = (2 * x.sin() * y.sin())[:, None], cloud.shares("volume")
    right, wrong = (equation.on_mesh(frames, np.array([[at]]), cloud, shares) for at in (1, 0))
    assert right.norm() < 1e-6 * wrong.norm()


@pytest.mark.parametrize("weight", [0.1, 2.0])
def test_the_residuals_gradient_is_the_given_share_of_the_datas(weight):
    mesh = cases.scatter()
    batch = batch_of(bumps(*mesh.positions), geometry=mesh)
    physics = POISSON | {"weight": weight, "vary": ["rate"]}
    learner = learner_of(problem_of("u", kind="steady"), batch, physics=physics)
    learner._update = lambda: None
    learner.train(batch)
    both, learner._residual = learner._optimiser.gradient.clone(), None
    learner.train(batch)
    data = learner._optimiser.gradient
    assert float((both - data).norm() / data.norm()) == pytest.approx(weight, rel=1e-3)


@pytest.mark.slow
def test_the_residual_teaches_parameters_that_were_never_simulated():
    problem, runs = problem_of("u", (16,), periodic=True), cases.heat()
    seen = replace(runs, windows=runs.windows[[0] * 4], units=runs.units[[0] * 4])
    errors = []
    for physics in ({}, HEAT | {"weight": 2}):
        learner = learner_of(problem, seen, physics=physics, budget={"steps": 40})
        for _ in range(40):
            learner.train(seen)
        found = learner.surrogate.predict({"rate": 2.0}, runs.windows[3, 0]).mean
        errors.append(np.linalg.norm(found - runs.windows[3, 1]))
    assert errors[1] < 0.7 * errors[0]


def test_a_resumed_learner_takes_the_same_steps(tmp_path):
    problem, batch = problem_of("u", (16,), periodic=True), cases.heat()
    first, second = learner_of(problem, batch, physics=HEAT), learner_of(problem, physics=HEAT)
    for each in (batch, None, batch):
        first.train(each)
    checkpoint = Checkpoint(saved(first, tmp_path))
    second.restore({name: checkpoint.read(name) for name in first.state()})
    first.train(batch), second.train(batch)
    assert first.fingerprint() == second.fingerprint()
