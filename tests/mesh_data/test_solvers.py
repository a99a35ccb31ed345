"""The ways in for a mesh, and what is said of a bad one."""

import sys
from pathlib import Path

import meshio
import numpy as np
import pytest

from ogas_hpc import Frame
from ogas_hpc.domain import MeshKind
from ogas_hpc.solvers import SimulationError
from ogas_hpc.solvers.cells import cell_sizes, point_sizes
from ogas_hpc.solvers.frames import resampled, tidied
from ogas_hpc.solvers.mesh_parts import MeshJoiner
from tests.mesh_data.runs import triangles
from tests.solvers.ways import failure, frames, settings

U, X = np.arange(10.0).reshape(2, 5), np.arange(10.0).reshape(5, 2)
GOOD = {"positions": X, "weights": np.ones(5), "features": {"d": U[0]}, "regions": {"wall": [1]}}
NAN = np.array([1, 1, np.nan, 1, 1])


def frame(values=U, **changes):
    return Frame(values, **GOOD | changes)


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ([frame(positions=X.T)], r"positions have shape \(2, 5\); transpose"),
        ([frame(U.T)], r"shape \(5, 2\), on a mesh of 5 points; transpose"),
        ([frame(U[:, :4])], r"shape \(2, 4\), on a mesh of 5 points"),
        ([frame(positions=X * NAN[:, None])], "positions are not finite at point 2"),
        ([frame(positions=X + 5e6)], "from the origin, where float32 blurs it"),
        ([frame(features={"d": NAN})], 'feature "d" are not finite at point 2'),
        ([frame(features={"n": X.T})], r'feature "n" has shape \(2, 5\)'),
        ([frame(features={"n": X, "n_0": U[0]})], "given twice"),
        ([frame(weights=np.ones(4))], r"weights have shape \(4,\)"),
        ([frame(weights=[1, 1, 1, -2, 1])], "point 3 has the weight -2"),
        ([frame(weights=np.zeros(5))], "not all zero"),
        ([frame(regions={"wall": [5]})], "indices from 0 to 4"),
        ([frame(regions={"wall": [0, 1, 1, 0, 0]})], "make it a mask"),
        ([frame(), frame(features={"e": U[0]})], "features e .* others on .* features d"),
        ([frame(), frame(weights=None)], "only some frames have weights"),
        ([Frame(U), frame()], "frame 1 is on a 2D mesh .* others on a grid"),
        ([Frame(U, positions=X), Frame(U[:, :4], positions=X[:4])], "had 5 points, and now 4"),
    ],
)
def test_a_bad_mesh_is_refused_with_its_cause(run, words):
    with pytest.raises(SimulationError, match=words):
        list(tidied(run, {}))


def test_a_steady_solver_may_refine_its_mesh():
    run = [Frame(U[:, :4], positions=X[:4]), Frame(U, positions=X)]
    assert [len(each.geometry.weights) for each in tidied(run, {}, steady=True)] == [4, 5]


def test_a_mesh_that_the_solver_moves_in_place_is_seen_to_move_and_is_interpolated():
    def run(positions):
        for time in (0, 2):
            yield Frame(U, time, positions=positions)
            positions += 4

    moved = [each.geometry.positions[0, 0] for each in resampled(tidied(run(X.copy()), {}), 1)]
    assert moved == [0, 2, 4]


def test_a_solver_apart_gives_the_same_frames_as_in_our_interpreter(tmp_path):
    keys = {"problem.solver": f"{Path(__file__).with_name('solver.py')}:simulate"}
    ours = frames(settings(tmp_path, keys), speed=0.5)
    apart = frames(settings(tmp_path, keys | {"problem.python": sys.executable}), speed=0.5)
    assert np.array_equal(ours, apart)
    assert apart[3].kind == MeshKind(2, ("depth", "normal_0", "normal_1"), ("first", "wall"))
    assert (apart[3].fields, apart[3].time, apart[3].geometry) == (
        ("u", "p"),
        0.3,
        apart[0].geometry,
    )
    for name in ("positions", "features", "regions", "weights"):
        assert np.array_equal(*(getattr(run[3].geometry, name) for run in (ours, apart)))


def test_ranks_shares_of_a_mesh_are_joined_and_may_not_be_dealt_anew():
    def shares(cut):
        parts = {1: slice(cut, 5), 0: slice(cut), 2: slice(0)}
        return {r: Frame(U[:, p], positions=X[p], regions={"w": [0]}) for r, p in parts.items()}

    joiner = MeshJoiner(steady=False)
    (whole,) = tidied([joiner.joined(shares(2), 0)], {})
    assert np.array_equal(whole.values, U)
    assert np.array_equal(whole.geometry.positions, X.T)
    assert whole.geometry.regions.tolist() == [[True, False, True, False, False]]
    with pytest.raises(SimulationError, match="had 2 points, and now 3"):
        joiner.joined(shares(3), 1)


CUBE = [[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0], [0, 0, 3], [2, 0, 3], [2, 1, 3], [0, 1, 3]]


@pytest.mark.parametrize(
    ("cell", "corners", "size"),
    [
        ("hexahedron", range(8), 6),
        ("wedge", [0, 1, 2, 4, 5, 6], 3),
        ("pyramid", range(5), 2),
        ("tetra", [0, 1, 3, 4], 1),
        ("quad", [0, 1, 5, 4], 6),
        ("polygon", range(4), 2),
        ("triangle6", [0, 1, 2, 0, 1, 2], 1),
    ],
)
def test_cells_have_their_sizes_and_boundary_cells_none(cell, corners, size):
    mesh = meshio.Mesh(CUBE, [(cell, [list(corners)]), ("line", [[0, 1]])])
    assert np.concatenate(cell_sizes(mesh)) == pytest.approx([size, 0])
    assert point_sizes(mesh).sum() == pytest.approx(size)


@pytest.mark.parametrize(
    ("keys", "values", "weights", "regions"),
    [
        ({"program.fields": "p"}, [[1, 2]], [1.5, 4.5], []),
        (
            {"program.fields": ["U.x"], "program.regions": "wall"},
            [[1, 4, 1, 4]],
            [0.5, 2, 2, 1.5],
            [[False, True, False, False]],
        ),
    ],
)
def test_a_program_writes_its_mesh_in_a_vtk_file(tmp_path, keys, values, weights, regions):
    triangles(tmp_path / "made.vtu")
    keys |= {"program.commands": "cp {{ folder }}/made.vtu out.vtu", "program.output": "out.vtu"}
    keys |= {"problem.kind": "steady"}
    mesh = {"program.mesh": True, "program.coordinates": ["x", "y"]}
    (read,) = frames(settings(tmp_path, keys | mesh))
    assert (read.values.tolist(), read.geometry.regions.tolist()) == (values, regions)
    assert read.geometry.weights == pytest.approx(weights)
    keys.pop("program.regions", None)
    assert "set program.mesh = true" in failure(settings(tmp_path, keys))


def test_a_program_writes_its_points_in_a_table(tmp_path):
    keys = {
        "problem.kind": "steady",
        "program.commands": "cp {{ folder }}/made.csv out.csv",
        "program.output": "out.csv",
        "program.fields": "T",
        "program.mesh": True,
        "program.coordinates": ["x", "y"],
        "program.weights": "area",
        "program.features": "k",
    }
    table = "\ufeffRun 1\r\nX;Y;area;k;T\r\n0,5;1;2;3;4\r\n\r\n5;6;7;8;9\r\n"
    (read,) = frames(settings(tmp_path, keys, made_csv=table))
    mesh = read.geometry
    rows = np.vstack([mesh.positions, mesh.weights, mesh.features, read.values])
    assert rows.T.tolist() == [[0.5, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
