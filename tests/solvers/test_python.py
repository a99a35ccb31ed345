"""Python solvers: in our interpreter, in their own, and under their own MPI."""

import textwrap
import venv
from pathlib import Path

import numpy as np
import pytest

from ogas_hpc.domain import CampaignError
from ogas_hpc.solvers import SimulationError, describe, load_solver
from tests.solvers.ways import failure, frames, needs, settings

HEAD = "import numpy as np\nfrom ogas_hpc import Frame\nu = np.arange(15.0).reshape(3, 5)\n"
U = np.arange(15.0).reshape(3, 5)


def solver(folder, body, keys=(), **files):
    text = f"{HEAD}def simulate(point):\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    return settings(folder, {"problem.solver": "s.py:simulate", **dict(keys)}, s_py=text, **files)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """An environment with NumPy alone."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (next(folder.glob("lib/*/site-packages")) / part.name).symlink_to(part)
    return str(folder / "bin/python")


@pytest.mark.parametrize("apart", [False, True])
def test_names_units_and_times_arrive_in_the_first_frames_order(tmp_path, bare_python, apart):
    body = """
        yield Frame({"T": u.T.copy().T, "p": point["a"] * u}, time=1, units={"T": "K"})
        yield Frame({"p": u.astype(">f2"), "T": -u[::-1]}, time=1.5)
    """
    keys = {"problem.units.p": "Pa"} | ({"problem.python": bare_python} if apart else {})
    first, second = frames(solver(tmp_path, body, keys))
    assert (first.fields, first.units) == (("T", "p"), {"T": "K", "p": "Pa"})
    assert (first.time, second.time) == (1, 1.5)
    assert np.array_equal([first, second], [[U, U / 2], [-U[::-1], U]])


def test_a_solver_apart_has_nothing_of_ours_and_its_error_is_told(tmp_path, bare_python):
    campaign = solver(tmp_path, "yield u\nimport msgspec", {"problem.python": bare_python})
    assert failure(campaign).endswith("No module named 'msgspec'")


def test_a_solver_apart_imports_its_own_files_whatever_their_names(tmp_path, bare_python):
    body = "import frames, wire\nyield frames.SCALE * u"
    files = {"frames_py": "SCALE = 3", "wire_py": ""}
    (frame,) = frames(solver(tmp_path, body, {"problem.python": bare_python}, **files))
    assert (frame.fields, frame.time) == ((), None)
    assert np.array_equal(frame, 3 * U)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("yield {'a': u}; yield {'b': u}", "name them alike"),
        ("yield {'a': u, 'b': np.stack([u, u])}", "each component of a vector"),
        ("yield Frame(u, fields=['a'])", "3 channels"),
        ("yield Frame(u, time=1); yield Frame(u, time=1)", "time must advance"),
        ("yield from (Frame(u, time=t) for t in (0, 1, 3))", "problem.interval"),
        ("yield Frame(u, start=[0], grid=[9])", "problem.python"),
    ],
)
def test_frames_that_would_teach_something_wrong_are_refused(tmp_path, body, words):
    assert words in failure(solver(tmp_path, body))


def test_uneven_times_are_interpolated_even_if_the_solver_reuses_its_array(tmp_path):
    body = """
        for t in (2, 2.03, 2.25, 2.3, 2.39):
            u[:] = 10 * t
            yield Frame(u, time=t)
    """
    steps = load_solver(solver(tmp_path, body, {"problem.interval": 0.1}))([{}])
    found = [(frame.time, frame.values[0, 0]) for (frame,) in steps]
    assert np.allclose(found, [(2, 20), (2.1, 21), (2.2, 22), (2.3, 23)])


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("return frame.max() < 40 * point['a']", "it returned false"),
        ("assert frame.max() < 20, 'too hot'", "too hot"),
        ("return 'too hot' if frame.max() > 20 else None", "too hot"),
    ],
)
def test_a_users_check_rejects_the_first_frame_that_fails_it(tmp_path, check, words):
    text = f"def check(point, frame):\n    {check}"
    campaign = solver(tmp_path, "yield u; yield 2 * u", {"problem.check": "c.py:check"}, c_py=text)
    assert failure(campaign) == f"rejected: frame 1 fails problem.check: {words}"


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"problem.solver": "kdv1d", "problem.python": "python"}, "problem.python"),
        ({"problem.solver": "kdv1d", "program.commands": "true"}, "program"),
        ({}, "program.commands"),
    ],
)
def test_a_key_of_another_way_in_is_refused(tmp_path, keys, key):
    with pytest.raises(CampaignError) as refused:
        describe(settings(tmp_path, keys))
    assert refused.value.key == key


PARALLEL = """
    from mpi4py import MPI
    assert MPI.get_vendor()[0] == "Open MPI"
    rank, ranks = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    first, last = 5 * rank // ranks, 5 * (rank + 1) // ranks
    for time in range(3):
        if point["a"] > 0.9 and rank == 1:
            raise ValueError("the mesh is tangled")
        MPI.COMM_WORLD.Barrier()
        yield Frame({"u": time * u[:, first:last]}, time=time, start=(0, first), grid=(3, 5))
"""


@pytest.mark.slow
@needs("mpiexec.openmpi")
def test_python_ranks_run_under_their_own_mpi_though_ours_is_first_on_the_path(tmp_path):
    keys = {"problem.python": "mpiexec -n {{ cpus }} python", "cluster.solvers.cpus": 3}
    campaign = solver(tmp_path, PARALLEL, keys)
    assert np.array_equal(frames(campaign), [[0 * U], [U], [2 * U]])
    assert failure(campaign, a=1).endswith("the mesh is tangled")


def test_a_grid_without_its_channel_axis_is_refused_unless_the_channels_have_names(tmp_path):
    with pytest.raises(SimulationError, match="means 64 channels"):
        frames(solver(tmp_path, "yield np.zeros((64, 64))"))
    (tmp_path / "named").mkdir()
    named = solver(tmp_path / "named", "yield {f'c{n}': np.zeros(64) for n in range(64)}")
    assert frames(named)[0].values.shape == (64, 64)


def test_a_returned_array_is_not_taken_for_frames(tmp_path):
    with pytest.raises(TypeError, match="`yield` each frame"):
        frames(solver(tmp_path, "return np.zeros((2, 8, 8))"))


@pytest.mark.parametrize("frame", ["{}[None]", "{{'u': {}}}"])
def test_masked_cells_are_not_taken_for_values(tmp_path, frame):
    with pytest.raises(ValueError, match="masked cells"):
        frames(solver(tmp_path, "yield " + frame.format("np.ma.masked_equal(u, 3)")))
