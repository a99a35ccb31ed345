import numpy as np
import pytest
from msgspec import structs

import ogas_hpc
from ogas_hpc.domain import CampaignError
from ogas_hpc.surrogates import meshes as chunking
from ogas_hpc.training.assessment.evaluation import evaluate
from tests.training.cases import SPACE, learner_of, saved, trained, trajectories, waves
from tests.training.meshes import arguments, learner, run

POINT = {"rate": 0.3, "phase": 0.5}


@pytest.fixture(scope="module")
def steady():
    return learner()


@pytest.fixture(scope="module")
def reading():
    return learner(reads_mesh=True).surrogate


@pytest.fixture(scope="module")
def transient():
    return learner("transient").surrogate


def test_the_model_suits_the_frames(steady):
    assert steady.surrogate.architecture.model == "transolver"
    assert learner_of().surrogate.architecture.model == "unet"


@pytest.mark.slow
@pytest.mark.parametrize("model", ["transolver", "mlp"])
def test_a_point_model_learns_a_field_on_meshes_it_never_saw(model):
    surrogate = learner(steps=100, model=model, width=16).surrogate
    errors = evaluate(surrogate, [run(seed) for seed in range(8)])
    assert errors.mean < errors.persistence / 5


@pytest.mark.slow
def test_a_point_model_also_steps_a_grid():
    fresh = learner_of(steps=300, surrogate={"model": "transolver", "width": 16})
    surrogate = trained(fresh, 300).surrogate
    errors = evaluate(surrogate, trajectories(waves(99)))
    assert errors.mean < errors.persistence / 2


def test_where_the_point_implies_the_mesh_any_few_positions_get_the_meshs_values(steady):
    whole = steady.surrogate.predict(POINT, **arguments(run(0))).mean
    few = steady.surrogate.predict(POINT, **arguments(run(0), slice(3))).mean
    assert whole.shape == (2, 300) and whole.std(1).min() > 0
    np.testing.assert_allclose(few, whole[:, :3], rtol=1e-5)


def test_a_model_that_reads_the_mesh_refuses_a_probe_and_answers_it_beside_the_mesh(reading):
    probe = arguments(run(0), slice(3))
    with pytest.raises(CampaignError, match="whole mesh"):
        reading.predict(POINT, **probe)
    whole = reading.predict(POINT, **arguments(run(0))).mean
    few = reading.predict(POINT, **arguments(run(0)), at=probe).mean
    np.testing.assert_allclose(few, whole[:, :3], rtol=1e-5)


@pytest.mark.parametrize("support", [100, 1000])
def test_the_result_does_not_depend_on_the_chunk_size(transient, monkeypatch, support):
    monkeypatch.setattr(chunking, "SUPPORT", support)
    results = []
    for chunk in (37, 10**6):
        monkeypatch.setattr(transient.ensemble.on_mesh, "chunk", chunk)
        errors = evaluate(transient, [run(0, frames=4)], rollout=True)
        results.append([errors.mean, errors.max, *errors.rollout])
    np.testing.assert_allclose(*results, rtol=1e-5)


@pytest.mark.parametrize("measure", ["volume", "node"])
def test_the_error_is_the_average_that_was_asked_for(steady, monkeypatch, measure):
    monkeypatch.setattr(steady.surrogate.ensemble, "measure", measure)
    truth = run(0)
    predicted = steady.surrogate.predict(SPACE.point(truth.unit), **arguments(truth)).mean
    weights = truth.meshes[0].weights if measure == "volume" else 1
    squares = [(weights * each**2).sum() for each in (predicted - truth.frames[0], truth.frames[0])]
    assert evaluate(steady.surrogate, [truth]).mean == pytest.approx(
        np.sqrt(squares[0] / squares[1]), rel=1e-4
    )


def test_a_moving_mesh_is_taken_where_it_is_at_each_step(transient):
    still = run(0, frames=3)
    moved = structs.replace(still.meshes[0], positions=still.meshes[0].positions + 0.3)
    errors = [
        evaluate(transient, [structs.replace(still, meshes=meshes)]).mean
        for meshes in (still.meshes, still.meshes * 3, (*still.meshes, moved, moved))
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-5) and errors[1] != errors[2]


def test_a_frame_serves_as_state_and_mesh(transient):
    truth = run(0, frames=2)
    frame = ogas_hpc.Frame(truth.frames[0], **arguments(truth))
    apart = transient.rollout([POINT] * 2, truth.frames[0], 3, **arguments(truth)).mean
    assert apart.shape == (2, 3, 2, 300)
    np.testing.assert_allclose(transient.predict(POINT, frame).mean, apart[1, 0], rtol=1e-5)


def test_a_loaded_surrogate_predicts_the_same(steady, tmp_path):
    saved(steady, tmp_path)
    predictions = [
        each.predict(POINT, **arguments(run(0))).mean
        for each in (steady.surrogate, ogas_hpc.load(tmp_path))
    ]
    np.testing.assert_array_equal(*predictions)


def test_features_that_are_no_inputs_may_be_left_out():
    surrogate = learner(features=[]).surrogate
    assert np.isfinite(surrogate.predict(POINT, positions=np.ones((5, 2))).mean).all()


@pytest.mark.parametrize(
    ("mesh", "words"),
    [
        ({}, "positions"),
        ({"positions": np.ones((5, 2))}, "needs the features"),
        ({"positions": np.ones((2, 50))}, "transpose"),
        ({"positions": np.ones((5, 3)), "features": {"wall": np.ones(5)}}, "3 dimensions"),
    ],
)
def test_a_bad_mesh_is_refused_by_name(steady, mesh, words):
    with pytest.raises(CampaignError, match=words):
        steady.surrogate.predict(POINT, **mesh)


def test_models_and_arguments_of_the_other_kind_are_refused():
    with pytest.raises(CampaignError, match="needs a grid"):
        learner(model="unet")
    with pytest.raises(CampaignError, match="did you mean wall"):
        learner(features=["wal"])
    with pytest.raises(CampaignError, match="trained on a grid"):
        learner_of().surrogate.predict(POINT, np.ones((1, 16)), positions=np.ones((16, 1)))
