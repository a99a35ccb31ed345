import shutil

import numpy as np
import pytest

from ogas_hpc.report import cases, charts, flatten
from ogas_hpc.report.facts import gather
from ogas_hpc.store import entries
from tests.report.staged import add_fields, staged


def scattered(dimensions, count=2000):
    return np.random.default_rng(0).uniform(-1, 1, (dimensions, count))


def three(values, error=0):
    return np.stack([values, values + error, np.zeros_like(values) + error])[None]


def drawn(directory):
    with charts.style():
        return cases.cases(gather(directory))


def test_a_mesh_is_drawn_true_and_its_hole_is_left_open():
    positions = np.indices((41, 41)).reshape(2, -1) / 20 - 1 + scattered(2, 41**2) / 60
    positions = positions[:, np.hypot(*positions) > 0.3]
    view = flatten.mesh(three(positions[0] + 2 * positions[1]), positions)
    image = view.images[0, 0]
    x, y = np.meshgrid(*map(np.linspace, view.extent[::2], view.extent[1::2], image.shape))
    x, y = x.T, y.T
    fluid = (np.hypot(x, y) > 0.35) & (np.abs(x) < 0.9) & (np.abs(y) < 0.9)
    np.testing.assert_allclose(image[fluid], (x + 2 * y)[fluid], atol=1e-9)
    assert np.isnan(image[np.hypot(x, y) < 0.22]).all()


def test_the_stretched_cells_of_a_boundary_layer_are_no_holes():
    positions = np.stack(np.meshgrid(np.linspace(0, 1, 6), np.linspace(0, 1, 200))).reshape(2, -1)
    image = flatten.mesh(three(positions[1]), positions).images[0, 0]
    assert np.isfinite(image).all()


def test_a_volume_is_cut_through_its_largest_error():
    error = np.zeros((6, 7, 8))
    error[1, 2, 5] = 3
    view = flatten.grid(three(np.indices(error.shape)[2] * 1.0, error))
    assert (view.images[0, 0] == 5).all()
    assert view.images[0, 2, 1, 2] == 3


def test_a_closed_surface_shows_only_its_near_side():
    positions = np.random.default_rng(0).normal(size=(3, 5000))
    positions *= np.array([[2], [2], [1]]) / np.linalg.norm(positions, axis=0)
    image = flatten.mesh(three(positions[2]), positions).images[0, 0]
    assert (image[120:300, 120:300] > 0.7).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "where", "words"),
    [
        ("transient", {"grid": (16,)}, "from the one before"),
        ("steady", {"grid": (8, 8, 8)}, "slice"),
        ("transient", {"positions": scattered(3)}, "slice"),
        ("steady", {"positions": scattered(1, 90_000)}, "One point in 7"),
    ],
)
def test_the_worst_case_is_drawn_on_grids_and_meshes(tmp_path, monkeypatch, kind, where, words):
    add_fields(directory := staged(tmp_path, kind), **where)
    monkeypatch.setattr(entries, "READ_WHOLE", 0)
    facts, (_, worst) = gather(directory), drawn(directory).blocks
    errors = facts.scorecard.transitions
    assert errors[:, 2].max() == facts.evaluation.max
    assert f"simulation {errors[errors[:, 2].argmax(), 0]:.0f}" in worst.caption
    assert words in worst.caption


def test_a_missing_checkpoint_or_held_out_set_costs_only_the_pictures(tmp_path):
    add_fields(directory := staged(tmp_path), grid=(16,))
    shutil.rmtree(tmp_path / "held-out")
    assert "is missing" in drawn(directory).text
    shutil.rmtree(tmp_path / "checkpoints")
    assert "first checkpoint" in drawn(directory).text
