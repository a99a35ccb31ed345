"""Hard constraints hold to round-off, with random weights."""

import numpy as np
import pytest
import torch

from ogas_hpc.domain import CampaignError
from ogas_hpc.surrogates.cloud import Cloud
from tests.physics import cases
from tests.physics.cases import POINT, batch_of, learner_of, problem_of, scrambled


def slope(values, axis, spacing, differences, periodic):
    if differences == "spectral":
        size = values.shape[axis]
        k = 2j * np.pi * np.fft.fftfreq(size, spacing)
        modes = np.fft.fft(np.moveaxis(values, axis, -1))
        return np.moveaxis(np.fft.ifft(k * modes).real, -1, axis)
    if differences == "staggered":
        beyond = values.take([0], axis) * periodic
        return np.diff(values, axis=axis, append=beyond) / spacing
    if periodic:
        return (np.roll(values, -1, axis) - np.roll(values, 1, axis)) / (2 * spacing)
    return np.gradient(values, spacing, axis=axis, edge_order=2)


@pytest.mark.parametrize(
    ("grid", "periodic", "differences", "kind"),
    [
        ((16, 12), True, "spectral", "transient"),
        ((16, 12), False, "central", "steady"),
        ((16, 12), False, "staggered", "transient"),
        ((8, 6, 7), True, "spectral", "steady"),
        ((8, 6, 7), True, "central", "transient"),
        ((8, 6, 7), True, "staggered", "steady"),
        ((8, 6, 7), False, "central", "transient"),
    ],
)
def test_a_velocity_on_a_grid_has_no_divergence(grid, periodic, differences, kind):
    velocity, lengths = list("uvw"[: len(grid)]), [2.0, 0.7, 1.3][: len(grid)]
    problem = problem_of(["p", *velocity[::-1]], grid, periodic=periodic, kind=kind)
    physics = {"divergence_free": velocity, "differences": differences, "lengths": lengths}
    surrogate = scrambled(learner_of(problem, physics=physics))
    normalisation = surrogate.ensemble.normalisation
    normalisation.scale.uniform_(0.2, 5), normalisation.mean.normal_()
    state = None if kind == "steady" else np.random.default_rng(0).normal(size=problem.shape)
    found = surrogate.predict(POINT, state).mean[:0:-1].astype(float)
    terms = [
        slope(found[axis], axis, lengths[axis] / grid[axis], differences, periodic)
        for axis in range(len(grid))
    ]
    assert np.abs(sum(terms)).max() < 2e-5 * np.abs(terms).max()


def swirl(order="uv"):
    x, y = np.meshgrid(*[2 * np.pi * np.arange(16) / 16] * 2, indexing="ij")
    parts = {"u": 1 + 2 * np.sin(x) * np.cos(2 * y), "v": -np.cos(x) * np.sin(2 * y)}
    return np.stack([parts[name] for name in order])


def test_a_velocity_without_divergence_is_left_alone_and_any_other_is_refused():
    problem = problem_of("uv", (16, 16), periodic=True)
    physics = {"divergence_free": ["u", "v"]}
    untrained = learner_of(problem, batch_of([[swirl()] * 2]), physics=physics).surrogate
    assert untrained.predict(POINT, swirl()).mean == pytest.approx(swirl(), abs=1e-5)
    with pytest.raises(CampaignError, match=r"\d% of the solver's velocity is divergent"):
        learner_of(problem, batch_of([[swirl("vu")] * 2]), physics=physics)


@pytest.mark.parametrize(
    ("dimensions", "model"), [(2, "transolver"), (3, "mlp"), (2, "equivariant")]
)
def test_a_velocity_on_a_mesh_has_no_divergence(dimensions, model):
    velocity, mesh = list("uvw"[:dimensions]), cases.scatter(dimensions)
    problem = problem_of(["p", *velocity], dimensions=dimensions, kind="steady")
    physics = {"divergence_free": velocity}
    if model == "equivariant":
        physics |= {"symmetry": "euclidean", "vectors": [velocity]}
    batch = batch_of(cases.uneven(dimensions + 1), geometry=mesh)
    learner = learner_of(problem, batch, physics=physics, surrogate={"model": model})
    learner.train(batch)
    surrogate = scrambled(learner)
    single = surrogate.predict(POINT, **cases.arguments(mesh)).mean[1:]

    # Differences in double precision, at points beside the mesh whose features differ too.
    ensemble, step = surrogate.ensemble.double(), 1e-6
    ensemble.on_mesh.chunk = 50
    cloud = Cloud(*(part.double() for part in Cloud.of(mesh, "cpu")))

    def field(shift):
        moved = {"positions": cloud.positions + shift, "features": cloud.features + shift.sum()}
        asked = cloud._replace(**moved, nodes=0 * cloud.nodes)
        both = Cloud(*(torch.cat(pair, -1) for pair in zip(cloud, asked, strict=True)))
        with torch.no_grad():
            output = ensemble.on_mesh(ensemble.members[0], None, both.nodes[:, :1] / 2, both)
        return (output[0] * ensemble.normalisation.scale + ensemble.normalisation.mean)[1:, 64:]

    shifts = step * torch.eye(dimensions, dtype=torch.float64)[..., None]
    terms = torch.stack([(field(s) - field(-s))[a] / (2 * step) for a, s in enumerate(shifts)])
    assert terms.sum(0).abs().max() < 1e-6 * terms.abs().max()
    assert np.abs(single - field(0 * shifts[0]).numpy()).max() < 1e-3 * np.abs(single).max()


def test_a_total_on_a_grid_stays_through_a_rollout():
    problem = problem_of("uv", (16,))
    batch = batch_of(np.concatenate([cases.heat().windows * scale for scale in (1, 50)], 2))
    surrogate = scrambled(learner_of(problem, batch, physics={"conserved": ["v"]}))
    frames = surrogate.rollout(POINT, batch.windows[0, 0], 5).mean.astype(float)
    drifts = (np.abs(frames.mean(2) - batch.windows[0, 0].mean(1)) / np.abs(frames).max(2)).max(0)
    assert drifts[1] < 1e-6 and drifts[0] > 1e-3


def test_a_total_on_a_mesh_stays_when_it_is_predicted_in_chunks():
    mesh, windows = cases.scatter(), cases.uneven(2, frames=2)
    windows -= np.average(windows, -1, mesh.weights)[..., None] - 5
    batch = batch_of(windows, geometry=mesh)
    surrogate = scrambled(learner_of(problem_of("uv"), batch, physics={"conserved": ["v"]}))
    surrogate.ensemble.on_mesh.chunk = 10
    frames = surrogate.rollout(POINT, windows[0, 0], 3, **cases.arguments(mesh)).mean
    drifts = np.abs(np.average(frames.astype(float), -1, mesh.weights) / 5 - 1).max(0)
    assert drifts[1] < 1e-6 and drifts[0] > 1e-3
    with pytest.raises(CampaignError, match="give weights"):
        surrogate.predict(POINT, windows[0, 0], **cases.arguments(mesh) | {"weights": None})


@pytest.mark.parametrize("mesh", [None, cases.scatter()], ids=["grid", "mesh"])
def test_a_total_that_the_solver_does_not_conserve_is_refused(mesh):
    windows = cases.uneven(1).repeat(2, 1)
    windows[:, 1] *= 0.9
    problem = problem_of("u", () if mesh else (64,))
    with pytest.raises(CampaignError, match="does not conserve the total of u"):
        learner_of(problem, batch_of(windows, geometry=mesh), physics={"conserved": ["u"]})


@pytest.mark.parametrize("symmetry", [None, "translation"])
def test_moving_a_mesh_changes_nothing_only_if_that_is_declared(symmetry):
    mesh, problem = cases.scatter(), problem_of("u", kind="steady")
    batch = batch_of(cases.uneven(1), geometry=mesh)
    surrogate = scrambled(learner_of(problem, batch, physics={"symmetry": symmetry}))
    here = cases.arguments(mesh)
    there = here | {"positions": here["positions"] + [-2.5, 0.5]}
    first, second = (surrogate.predict(POINT, **each).mean for each in (here, there))
    assert (np.abs(first - second).max() < 1e-5 * first.std()) == bool(symmetry)


@pytest.mark.parametrize(
    ("dimensions", "kind", "solenoidal"), [(2, "transient", False), (3, "steady", True)]
)
def test_vectors_turn_and_mirror_with_a_mesh(dimensions, kind, solenoidal):
    velocity, mesh = list("uvw"[:dimensions]), cases.scatter(dimensions)
    physics = {"symmetry": "euclidean", "vectors": [velocity, "normal"]}
    physics["divergence_free"] = velocity * solenoidal
    problem = problem_of(["p", *velocity], dimensions=dimensions, kind=kind)
    windows = cases.uneven(dimensions + 1, frames=1 if kind == "steady" else 2)
    surrogate = scrambled(learner_of(problem, batch_of(windows, geometry=mesh), physics=physics))
    turn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(dimensions, dimensions)))
    turn[0] *= -np.linalg.det(turn)

    def turned(frame):
        return None if frame is None else np.concatenate([frame[:1], turn @ frame[1:]])

    here, state = cases.arguments(mesh), None if kind == "steady" else windows[0, 0]
    features = here["features"] | {"normal": here["features"]["normal"] @ turn.T}
    there = here | {"positions": here["positions"] @ turn.T + 1, "features": features}
    first = surrogate.predict(POINT, state, **here).mean
    second = surrogate.predict(POINT, turned(state), **there).mean
    change = first - (0 if state is None else state)
    assert np.abs(turned(first) - second).max() < 5e-5 * np.abs(change).max()


def test_a_total_over_nodes_is_the_trapezoids_and_a_curl_knows_their_spacing():
    state = np.random.default_rng(0).normal(size=(3, 9, 5))
    physics = {"conserved": ["p"], "divergence_free": ["u", "v"]}
    learner = learner_of(problem_of("puv", (9, 5), centred=False), physics=physics)
    p, u, v = scrambled(learner).predict(POINT, state).mean.astype(float)
    assert abs(np.trapezoid(np.trapezoid(p - state[0]))) < 1e-6 * np.abs(p).sum()
    terms = slope(u, 0, 1 / 8, "central", False), slope(v, 1, 1 / 4, "central", False)
    assert np.abs(sum(terms)).max() < 2e-5 * np.abs(terms).max()
