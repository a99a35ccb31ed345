import numpy as np
import pytest
import torch

from ogas_hpc.domain import CampaignError, Geometry, Trajectory
from ogas_hpc.physics import Laws, Quantities, quantities
from ogas_hpc.training.assessment.evaluation import evaluate
from tests.physics import cases
from tests.physics.cases import FUNCTIONS, POINT, batch_of, learner_of, problem_of, scrambled

UNITS = np.array([[1.0]])  # A rate of 2.
WALL = {"region": "wall", "area": "area"}
FORCE = WALL | {"pressure": "p", "shear": ["u", "v"], "outward": True}


def measured(problem, tables, frames, *mesh, units=UNITS, **physics):
    laws = Laws.declared(cases.campaign_of(problem, quantities=tables, physics=physics))
    integrals = Quantities(problem, Laws.model_validate(laws))
    values = integrals.measure(torch.tensor(frames), units, *mesh).numpy()
    return dict(zip(integrals.names, values[0] if len(values) == 1 else values.T, strict=True))


def ring(points=200):
    """A unit circle about (2, 0), with a pressure of x - 3y and a shear that drags it round."""
    angle = 2 * np.pi * np.arange(points) / points
    normal = np.stack([np.cos(angle), np.sin(angle)])
    x, y = normal + np.array([[2], [0]])
    features = np.concatenate([normal, np.full((1, points), 2 * np.pi / points)])
    mesh = Geometry(np.stack([x, y]), features, np.ones((1, points), bool), np.ones(points))
    return mesh, np.stack([x - 3 * y, -normal[1], normal[0]])[None]


def test_forces_on_a_circle_are_the_exact_ones_whole_or_in_chunks(monkeypatch):
    mesh, frames = ring()
    tables = {
        "drag": FORCE | {"scale": f"{FUNCTIONS}:per_rate"},
        "lift": FORCE,
        "slanted": FORCE | {"kind": "drag", "direction": [3, 4]},
        "moment": FORCE | {"about": [2, 0]},
        "tipping": FORCE | {"kind": "moment"},
        "flux": WALL | {"velocity": ["p", "u"]},
    }
    exact = dict(zip(tables, np.pi * np.array([-0.5, 3, 1.8, 2, 8, 0]), strict=True))
    assert measured(problem_of("puv"), tables, frames, mesh) == pytest.approx(exact)
    monkeypatch.setattr(quantities, "_CHUNK", 7)
    assert measured(problem_of("puv"), tables, frames, mesh) == pytest.approx(exact)


def test_a_moment_in_three_dimensions_is_about_its_axis():
    mesh, frames = cases.scatter(3), cases.uneven(3)[0]
    moment = WALL | {"shear": list("uvw"), "direction": [0, 2, 0], "about": [1, 2, 3]}
    found = measured(problem_of("uvw", dimensions=3), {"moment": moment}, frames, mesh)
    torques = np.cross(mesh.positions.T - [1.0, 2, 3], frames[0].T)[:, 1]
    assert found["moment"] == pytest.approx((torques * mesh.features[-1] * mesh.regions[0]).sum())


def test_drawn_points_estimate_a_quantity_without_bias():
    (mesh, frames), rng = ring(), np.random.default_rng(0)
    chances = np.linspace(1, 4, 200) / 500
    draws = rng.choice(200, (400, 50), p=chances)
    parts = (getattr(mesh, name)[..., draws] for name in Geometry.__struct_fields__)
    drawn = Geometry(*(np.moveaxis(part, -2, 0) for part in parts)), 1 / (50 * chances[draws])
    values, tables = np.moveaxis(frames[0][:, draws], 1, 0), {"lift": FORCE, "drag": FORCE}
    lifts = measured(problem_of("puv"), tables, values, *drawn, units=UNITS.repeat(400, 0))["lift"]
    assert abs(lifts.mean() - 3 * np.pi) < 4 * lifts.std() / 20 < 0.5


@pytest.mark.parametrize("periodic", [True, False])
def test_totals_and_fluxes_on_a_grid_know_its_lengths(periodic):
    axes = ((np.arange(n) + 0.5 * (not periodic)) / n for n in (64, 8))
    x, y = np.meshgrid(*axes, indexing="ij")
    frames = np.stack([2 + np.sin(2 * np.pi * x), 5 + 0 * y])[None]
    tables = {
        "mass": {"field": "u"},
        "flux": {"velocity": ["u", "v"], "at": 0.25, "field": "v"},
        "outlet": {"velocity": ["u", "v"], "axis": 1, "at": 1},
        "steepness": {"function": f"{FUNCTIONS}:steepness"},
    }
    problem = problem_of("uv", (64, 8), periodic=periodic)
    exact = dict(zip(tables, [12, 45, 10, 3 * np.pi**2], strict=True))
    found = measured(problem, tables, frames, lengths=["rate", 3])
    assert found == pytest.approx(exact, rel=1e-9 if periodic else 4e-3)


def test_predictions_evaluation_and_scores_agree_on_a_quantity():
    batch, tables = cases.heat(), {"energy": {"function": f"{FUNCTIONS}:energy"}}
    settings = {"quantities": tables, "sampler": {"signal": "energy"}}
    learner = learner_of(problem_of("u", (16,)), batch, training={"accumulate": 2}, **settings)
    surrogate = scrambled(learner)
    points = [cases.SPACE.point(unit) for unit in batch.units]
    rollout = surrogate.rollout(points, batch.windows[:, 0], 3)
    energies, true = rollout.quantities["energy"], (batch.windows[:, 1, 0] ** 2).mean(1)
    assert energies == pytest.approx((rollout.mean[:, :, 0] ** 2).mean(2), rel=1e-5)
    assert surrogate.predict(POINT, batch.windows[0, 0]).quantities["energy"].shape == ()

    errors = np.abs(energies[:, 0] - true)
    runs = map(Trajectory, batch.simulations, batch.units, batch.windows)
    found = evaluate(surrogate, runs).quantities["energy"]
    assert (found.mean, found.max) == pytest.approx(
        ((errors / true).mean(), (errors / true).max()), rel=1e-3
    )
    assert found.solver == pytest.approx(true, rel=1e-5)
    learner.train(batch)
    assert learner.collect()[0].values == pytest.approx(errors, rel=1e-3)


@pytest.fixture(scope="module")
def with_drag():
    batch = batch_of(cases.uneven(3), geometry=cases.scatter())
    learner = learner_of(
        problem_of("puv", kind="steady"),
        batch,
        quantities={"drag": FORCE, "total": {"field": "p"}},
        surrogate={"features": [], "model": "mlp"},
        sampler={"signal": "drag"},
    )
    learner.train(batch)
    return learner


def test_a_mesh_is_scored_and_evaluated_by_its_drag(with_drag):
    mesh, windows, surrogate = cases.scatter(), cases.uneven(3), with_drag.surrogate
    mean = surrogate.ensemble.normalisation.mean.numpy()
    tables = surrogate.architecture.laws["quantities"]
    misses = measured(
        surrogate.problem, tables, windows[:, 0] - mean, mesh, units=UNITS.repeat(4, 0)
    )
    assert with_drag.collect()[0].values == pytest.approx(np.abs(misses["drag"]), rel=1e-4)
    run = Trajectory(0, np.array([0.5]), windows[0].astype(np.float32), (mesh,))
    drag = surrogate.predict(POINT, **cases.arguments(mesh)).quantities["drag"]
    assert evaluate(surrogate, [run]).quantities["drag"].surrogate == pytest.approx([drag])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"regions": {}}, 'region "wall", which is empty'),
        ({"features": {"area": np.ones(64)}}, 'needs the feature "normal"'),
        ({"features": {"area": np.ones(64), "normal": np.ones((64, 2))}}, "length 1.41"),
        ({"weights": None}, "give weights"),
        ({"at": [[3.0, 3.0]]}, "leave out `at`"),
    ],
)
def test_a_mesh_that_lacks_something_gives_fields_but_no_wrong_quantity(with_drag, change, message):
    prediction = with_drag.surrogate.predict(POINT, **cases.arguments(cases.scatter()) | change)
    assert np.isfinite(prediction.mean).all()
    with pytest.raises(CampaignError, match=message):
        dict(prediction.quantities)


def test_a_function_that_fails_is_named_at_the_start_of_training():
    tables = {"mine": {"function": f"{FUNCTIONS}:mistaken"}}
    with pytest.raises(CampaignError, match=r"(?s)quantities.mine.function.*KeyError: 'pressure'"):
        learner_of(problem_of("u", (16,)), cases.heat(), quantities=tables)


def test_integrals_over_nodes_count_the_ends_by_half():
    x, y = np.meshgrid(np.linspace(0, 2, 5), np.linspace(0, 3, 4), indexing="ij")
    tables = {
        "mass": {"field": "u"},
        "steepness": {"function": f"{FUNCTIONS}:steepness"},
        **{f"at {at}": {"velocity": ["u", "v"], "at": at / 10} for at in (0, 1, 10)},
    }
    problem = problem_of("uv", (5, 4), centred=False)
    found = measured(problem, tables, np.stack([1 + x, y])[None], lengths=[2, 3])
    assert list(found.values()) == pytest.approx([12, 6, 3, 3.6, 9])
