"""Which points are drawn, and that sums over them estimate sums over the mesh."""

import numpy as np
import pytest

from ogas_hpc.domain.strata import allot
from tests.mesh_data.runs import Node, frames, weights

POINTS = 4000


def drawn(runs=1, points=POINTS, **mesh):
    with Node(2**26, window=1, **mesh) as node:
        run = frames(0, points, [False])[0]
        for simulation in range(runs):
            run.values[0] = simulation
            node.start(simulation, [run]).finish()
        return node.draw(400, peek=True)


@pytest.mark.parametrize("keep", [None, 64])
@pytest.mark.parametrize(
    "mesh", [{}, {"draw": "node"}, {"draw": "volume", "favour": {"wall": 0.4}}], ids=str
)
def test_draws_and_thinning_are_unbiased(mesh, keep):
    batch = drawn(40 if keep else 1, keep=keep, **mesh)
    geometry, index = batch.drawn.geometry, np.arange(POINTS)
    for sampled, exact in (
        (1.0, np.ones(POINTS)),
        (geometry.regions[:, 0], index >= 0.95 * POINTS),
        (geometry.weights * geometry.positions[:, 0], weights(POINTS) * index),
        (geometry.positions[:, 0] % 7 == 0, index % 7 == 0),
    ):
        sums = (batch.drawn.nodes * sampled).sum(axis=1)
        error = sums.std() / np.sqrt(40 if keep else len(sums))
        assert abs(sums.mean() - exact.sum()) <= 4 * error + 1e-5 * exact.sum()
        assert error < (0.5 if "favour" in mesh else 0.1) * exact.sum()


@pytest.mark.parametrize(
    ("mesh", "coarse", "wall"),
    [
        ({"draw": "node"}, 0.2, 0.05),
        ({"draw": "volume"}, 0.74, 0.0),
        ({}, 0.47, 0.025),
        ({"draw": "node", "favour": {"wall": 0.5}}, 0.1, 0.525),
    ],
    ids=str,
)
def test_points_are_drawn_where_they_are_asked_for(mesh, coarse, wall):
    geometry = drawn(**mesh).drawn.geometry
    assert (geometry.positions[:, 0] < 0.2 * POINTS).mean() == pytest.approx(coarse, abs=0.02)
    assert geometry.regions.mean() == pytest.approx(wall, abs=0.01)


@pytest.mark.parametrize("points", [1, 7, 31, 32])
def test_a_small_mesh_is_drawn_whole_and_each_point_counts_once(points):
    sample = drawn(points=points, draw="volume").drawn
    for index, nodes in zip(sample.geometry.positions[:, 0], sample.nodes, strict=True):
        assert np.bincount(index.astype(int), nodes) == pytest.approx(np.ones(points))


def test_what_a_full_stratum_cannot_take_goes_to_the_others():
    shares = allot(np.array([0.5, 0.3, 0.2]), np.array([10, 1000, 1000]), 110)
    assert shares == pytest.approx([10, 60, 40])
