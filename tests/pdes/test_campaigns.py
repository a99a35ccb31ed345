import numpy as np
import pytest

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError, Real
from ogas_hpc.pdes import make
from ogas_hpc.solvers import describe, first_frames, load_solver

SPACE = {"rate": [1, 2], "size": [0, 1]}
USER = "/nowhere/flame.py:simulate"


def campaign(solver, space=None, validation=None, **problem):
    tables = {"space": space or {}, "validation": validation or {}}
    return Campaign.model_validate({"problem": {"solver": solver, **problem}, **tables})


def users(tmp_path, body, **problem):
    file = tmp_path / "mine.py"
    file.write_text(f"import numpy as np\nstate = np.zeros((2, 3))\ndef simulate(point):\n{body}")
    return campaign(f"{file}:simulate", SPACE, **problem)


@pytest.mark.parametrize(
    ("name", "dimensions", "shape", "conditioning", "frames"),
    [
        ("kdv1d", 4, (1, 128), (), (77, 77)),
        ("ks1d", 4, (1, 128), (), (77, 77)),
        ("ks2d", 309, (1, 64, 64), ("length",), (32, 51)),
        ("gray_scott", 97, (2, 64, 64), ("length",), (32, 51)),
        ("kolmogorov", 309, (1, 64, 64), ("viscosity",), (32, 51)),
    ],
)
def test_a_built_in_yields_what_it_describes(name, dimensions, shape, conditioning, frames):
    problem = describe(campaign(name))
    assert (problem.space.dimensions, problem.shape) == (dimensions, shape)
    assert (problem.conditioning, problem.frames) == (conditioning, frames[0])
    point = problem.space.point(np.random.default_rng(0).random(dimensions))
    for held_out, count in zip((False, True), frames, strict=True):
        found = np.array(list(load_solver(campaign(name), held_out=held_out)([point])))
        assert (found.shape, found.dtype) == ((count, 1, *shape), np.float32)


@pytest.mark.parametrize(("name", "warm_up"), [("kdv1d", 0), ("ks2d", 199), ("gray_scott", 49)])
def test_a_simulation_starts_after_the_warm_up_and_has_the_frames_asked_for(name, warm_up):
    settings = campaign(name, validation={"frames": 2}, grid=32, frames=4)
    space = describe(settings).space
    point = space.point(np.random.default_rng(0).random(space.dimensions))
    frames = list(load_solver(settings, held_out=False)([point]))
    start = first_frames(settings, [point])
    assert np.allclose(frames[0], make(name, 32).advance(start, point.get("length"), warm_up))
    assert (len(frames), len(list(load_solver(settings, held_out=True)([point])))) == (4, 2)


@pytest.mark.parametrize(
    ("name", "laptop", "paper"),
    [
        ("ks2d", Real(10, 40), Real(10, 130)),
        ("gray_scott", Real(0.5, 1.25), Real(0.5, 10)),
        ("kolmogorov", Real(0.0126, 0.0336), Real(0.003, 0.008)),
    ],
)
def test_a_coefficients_range_grows_with_the_grid_up_to_the_papers(name, laptop, paper):
    def span(grid):
        problem = describe(campaign(name, grid=grid))
        return problem.space.parameters[problem.conditioning[0]]

    assert [span(64), span(256), span(1024)] == [laptop, paper, paper]
    assert all(span(grid).low < span(grid).high for grid in range(16, 256, 7))


def test_space_narrows_a_built_in_and_keeps_its_order_and_sizes():
    narrow = {"phase": [1, 6.28319], "length": {"range": [20, 30], "log": True}}
    parameters = describe(campaign("ks2d", narrow)).space.parameters
    assert list(parameters) == list(describe(campaign("ks2d")).space.parameters)
    assert parameters["length"] == Real(20, 30, log=True)
    assert parameters["phase"] == Real(1, 6.28319, size=153)


def test_a_users_problem_is_described_without_running_its_code():
    problem = describe(campaign(USER, SPACE, kind="steady", periodic=True))
    assert (problem.conditioning, problem.shape) == (("rate", "size"), None)
    assert (problem.kind, problem.periodic) == ("steady", True)
    assert describe(campaign(USER, SPACE, conditioning=[])).conditioning == ()


@pytest.mark.parametrize(
    ("settings", "key", "words"),
    [
        (campaign("KS2d"), "problem.solver", "did you mean ks2d"),
        (campaign("ks1d", grid=32), "problem.grid", "from 64"),
        (campaign("ks2d", grid=100_000), "problem.grid", "to 8192"),
        (campaign("ks2d", kind="steady"), "problem.kind", "transient"),
        (campaign("ks2d", frames=2), "problem.frames", "raise it to 3"),
        (campaign("ks2d", validation={"frames": 1}), "validation.frames", "2 or more"),
        (campaign("ks2d", {"lenght": [10, 20]}), "space.lenght", "did you mean length"),
        (campaign("ks2d", {"length": [10, 130]}), "space.length", "[10, 40]"),
        (campaign("ks2d", {"length": {"choices": [10, 20]}}), "space.length", "kind and size"),
        (campaign("ks2d", {"phase": {"range": [0, 1], "size": 3}}), "space.phase", "kind and size"),
        (campaign("kdv1d", conditioning=["length"]), "problem.conditioning", "a1"),
        (campaign(USER), "space", "[space]"),
        (campaign(USER, SPACE, conditioning=["Rate"]), "problem.conditioning", "mean rate"),
        (campaign(USER, SPACE, grid=64), "problem.grid", "built-in"),
        (campaign(USER, SPACE, frames=9), "problem.frames", "built-in"),
        (campaign(USER, SPACE, batch=2), "problem.batch", "built-in"),
        (campaign(USER, SPACE, {"frames": 9}), "validation.frames", "built-in"),
    ],
)
def test_a_problem_that_cannot_work_is_refused_by_key(settings, key, words):
    with pytest.raises(CampaignError) as refused:
        describe(settings)
    assert refused.value.key == key and words in str(refused.value)


def test_a_steady_solver_may_return_its_one_frame(tmp_path):
    solve = load_solver(users(tmp_path, "  return state", kind="steady"), held_out=False)
    assert np.shape(list(solve([{}]))) == (1, 1, 2, 3)


def test_a_solver_that_returns_nothing_is_told_to_yield(tmp_path):
    with pytest.raises(TypeError, match="yield"):
        list(load_solver(users(tmp_path, "  pass"), held_out=False)([{}]))


def test_first_frames_run_a_users_solver_no_further_and_survive_a_reused_array(tmp_path):
    settings = users(tmp_path, "  state[:] = point['rate']; yield state; raise RuntimeError")
    assert first_frames(settings, [{"rate": 1}, {"rate": 2}])[:, 0, 0].tolist() == [1, 2]
