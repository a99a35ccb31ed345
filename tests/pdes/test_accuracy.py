from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import resample

from ogas_hpc.pdes import make
from ogas_hpc.pdes.equations import PDE
from ogas_hpc.pdes.grid import FFTGrid, MatrixGrid
from ogas_hpc.pdes.solver import Solver
from ogas_hpc.pdes.stepping import Stepper
from ogas_hpc.pdes.suite import SUITE
from tests.pdes.cases import LIMITS, reference, space_of, worst_error


@pytest.mark.parametrize("name", LIMITS)
def test_frames_match_the_converged_solutions(name):
    data = reference(name)
    solver = make(name, data["grid"])
    first, fifth = (solver.advance(data["start"], data["coefficient"], n) for n in (1, 5))
    assert solver.problem.pde.frame_step == data["dt"]
    assert worst_error(first, data["after_1"]) < LIMITS[name]
    assert worst_error(fifth, data["after_5"]) < 5 * LIMITS[name]


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("extra", [11, 67])
def test_odd_and_prime_grids_give_the_same_solution(name, extra):
    data = reference(name)

    def refined(fields):
        for axis in range(2, fields.ndim):
            fields = resample(fields, data["grid"] + extra, axis=axis)
        return fields

    found = make(name, data["grid"] + extra).advance(refined(data["start"]), data["coefficient"])
    # The references' own grid cuts off modes that a finer one keeps.
    assert worst_error(found, refined(data["after_1"])) < max(LIMITS[name], 2e-3)


@pytest.mark.parametrize(
    ("name", "count"),
    [("kdv1d", 4), ("ks1d", 6), ("ks2d", 10), ("gray_scott", 8), ("kolmogorov", 8)],
)
def test_error_falls_at_the_stated_order(name, count):
    data, equation = reference(name), SUITE[name].pde
    grid = MatrixGrid(data["grid"], equation.dimensions, equation.highest_mode(data["grid"]))
    stepper = Stepper(equation(grid, grid.column(data["coefficient"])))
    start = grid.to_spectral(data["start"])

    def solve(substeps):
        counts = (substeps,) * len(start)
        return stepper.frame(stepper.start(start, counts), counts)[0].u

    coarse, fine = (worst_error(solve(n), solve(6 * count)) for n in (count, 2 * count))
    # Rounding in float32 hides the error at shorter steps, so the slope is not yet exact.
    assert equation.order - 0.5 < np.log2(coarse / fine) < equation.order + 1


@pytest.mark.parametrize("mode", [3, 50])
def test_a_faint_wave_follows_the_dispersion_relation_even_past_the_dealiasing_limit(mode):
    k, x = 2 * np.pi * mode, np.arange(128) / 128
    wave = 1e-5 * np.exp(1j * k * x)[None]
    expected = (wave * np.exp(1.220703125e-6j * k**3 - 9.5367431640625e-10 * k**4)).real
    assert abs(make("kdv1d").advance(wave.real, None) - expected).max() < 2e-10


def test_a_faint_diagonal_wave_of_ks2d_grows_without_a_cross_term():
    x, k = 2 * np.pi * np.arange(45) / 45, 2 * np.pi / 30
    wave = 1e-5 * np.cos(3 * x[:, None] + 2 * x)[None]
    rate = 13 * k**2 - (81 + 16) * k**4
    found = make("ks2d", 45).advance(wave, 30, steps=2)
    assert worst_error(found, wave * np.exp(rate)) < 1e-4


def test_kolmogorov_flow_from_rest_approaches_the_laminar_profile():
    rate, y = 16 * 0.05 + 0.2, 2 * np.pi * np.arange(40) / 40
    expected = np.zeros((1, 40, 40)) - 4 * np.cos(4 * y) * (1 - np.exp(-rate * 2)) / rate
    found = make("kolmogorov", 40).advance(0 * expected, 0.05, steps=10)
    assert worst_error(found, expected) < 1e-5


def test_a_uniform_gray_scott_state_follows_its_reaction():
    def reaction(_, state):
        u, v = state
        return [0.02 * (1 - u) - u * v * v, u * v * v - 0.066 * v]

    expected = solve_ivp(reaction, (0, 60), [0.4, 0.25], rtol=1e-9, atol=1e-12).y[:, -1]
    found = make("gray_scott", 16).advance(np.ones((2, 16, 16)) * [[[0.4]], [[0.25]]], 1, steps=2)
    assert found[:, 3, 5] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("length", [10, 33, 70])
def test_ks2d_loses_little_by_skipping_damped_modes(length):
    class Lavish(SUITE["ks2d"].pde):
        economise = staticmethod(PDE.economise)

    solver, lavish = make("ks2d", 144), Solver(replace(SUITE["ks2d"], pde=Lavish), 144)
    point = space_of(solver).point(np.random.default_rng(1).random(309)) | {"cutoff": 8}
    states = [solver.initial(point), solver.advance(solver.initial(point), length, steps=60)]
    assert worst_error(solver.advance(states, length), lavish.advance(states, length)) < 5e-4


def test_a_new_equation_needs_only_its_two_terms():
    class Burgers(PDE):
        frame_step = 0.1

        def linear(self):
            return -0.02 * self.k[0] ** 2

        def nonlinear(self, u_hat):
            square = self.grid.to_spectral(self.grid.to_physical(u_hat) ** 2)
            return self.grid.constant(-0.5j * self.k[0]) * square

    def cole_hopf(t):
        x, size = 2 * np.pi * np.arange(128) / 128, 0.9 * np.exp(-0.02 * 4 * np.pi**2 * t)
        return (0.08 * np.pi * size * np.sin(x) / (1 + size * np.cos(x)))[None]

    solver = Solver(replace(SUITE["kdv1d"], pde=Burgers), 128)
    frames = list(islice(solver.frames(cole_hopf(0), None), 5))
    assert worst_error(frames, [cole_hopf(0.1 * n) for n in range(1, 6)]) < 1e-4


def corners(solver):
    """Both ends of the coefficient, with all else at its bottom, its top, or either at random."""
    space = space_of(solver)
    units = np.random.default_rng(0).integers(2, size=(8, space.dimensions)).astype(float)
    units[:2], units[2:4], units[::2, 0], units[1::2, 0] = 0, 1, 0, 1
    return [space.point(unit) for unit in units]


@pytest.mark.slow
@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("coarsest", [False, True])
def test_the_corners_of_the_space_stay_finite(name, coarsest):
    solver = make(name, SUITE[name].least_grid if coarsest else None)
    frames = np.array(list(solver.simulate(corners(solver), solver.problem.held_out_frames)))
    assert abs(frames).max() < 100


@pytest.mark.slow
@pytest.mark.parametrize("name", LIMITS)
def test_the_hardest_corner_stays_finite_on_the_papers_grid(name):
    solver = make(name, 800 if "1d" in name else 256)
    point = corners(solver)[2 if name == "kolmogorov" else 3]
    assert abs(np.array(list(solver.simulate([point], 5)))).max() < 100


@pytest.mark.parametrize("points", [34, 45])
def test_matrices_and_ffts_give_the_same_terms(points):
    field = np.random.default_rng(0).standard_normal((2, 1, points, points), np.float32)
    grids = MatrixGrid(points, 2, 10), FFTGrid(points, 2, 10, threads=1)
    for name in ("ks2d", "kolmogorov"):
        terms = [
            SUITE[name].pde(grid, grid.column(np.array([9, 20]))).nonlinear(grid.to_spectral(field))
            for grid in grids
        ]
        assert worst_error(*terms) < 1e-5
