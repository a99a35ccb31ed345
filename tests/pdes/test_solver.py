import subprocess
import sys
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from ogas_hpc.pdes import make
from ogas_hpc.pdes.equations import PDE
from ogas_hpc.pdes.solver import Solver
from ogas_hpc.pdes.suite import SUITE
from tests.pdes.cases import LIMITS, random_points, reference, space_of, worst_error

DEVICES = [
    pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.slow]),
    pytest.param("cpu:0", marks=pytest.mark.slow, id="torch-on-cpu"),
]


def require(device):
    if device == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.mark.parametrize("name", LIMITS)
def test_a_trajectory_is_the_same_alone_and_in_a_batch(name):
    solver = Solver(replace(SUITE[name], warm_up=8), SUITE[name].grid)
    points = random_points(solver, 5)
    together = np.array(list(solver.simulate(points, 6)))
    for row, point in enumerate(points):
        alone = np.array(list(solver.simulate([point], 6)))
        assert worst_error(together[:, row], alone[:, 0]) < 1e-5


@pytest.mark.parametrize("device", ["cpu", *DEVICES])
def test_a_blow_up_spoils_only_its_own_simulation(device):
    class Explosion(PDE):
        def linear(self):
            return 0 * self.k[0]

        def nonlinear(self, u_hat):
            return self.grid.to_spectral(self.grid.to_physical(u_hat) ** 2)

    require(device)
    solver = Solver(replace(SUITE["kdv1d"], pde=Explosion), 16, device)
    starts = np.ones((3, 1, 16)) * np.reshape([0.1, 0.7, np.nan], (3, 1, 1))
    frames = np.array(list(islice(solver.frames(starts, None), 3)))[:, :, 0, 0]
    assert frames[:, 0] == pytest.approx([1 / 9, 1 / 8, 1 / 7], rel=1e-3)
    assert frames[0, 1] == pytest.approx(0.7 / 0.3, rel=1e-3)
    assert np.isnan(frames[1:, 1]).all() and np.isnan(frames[:, 2]).all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LIMITS)
def test_torch_meets_the_limits_and_agrees_with_numpy(name, device):
    require(device)
    data = reference(name)
    found = make(name, data["grid"], device).advance(data["start"], data["coefficient"])
    assert worst_error(found, data["after_1"]) < LIMITS[name]
    solvers = [Solver(replace(SUITE[name], warm_up=2), 75, each) for each in (device, "cpu")]
    frames = [list(each.simulate(random_points(each, 3), 3))[-1] for each in solvers]
    assert worst_error(*frames) < LIMITS[name]


def test_threads_do_not_change_the_result():
    solvers = [make("gray_scott", 128, threads=threads) for threads in (1, 2)]
    start = solvers[0].initial(random_points(solvers[0], 1)[0])
    assert worst_error(*(solver.advance(start, 2) for solver in solvers)) < 1e-5


def test_advancing_keeps_the_shape_and_leaves_the_state_alone():
    solver = make("gray_scott", 20)
    state = solver.initial(random_points(solver, 1)[0])
    kept, later = state.copy(), solver.advance(state, 0.6)
    assert (later.shape, later.dtype) == (state.shape, np.float32)
    assert np.array_equal(state, kept)
    assert np.array_equal(solver.advance(state, 0.6, steps=0), state)
    assert np.array_equal(solver.advance(np.asfortranarray(state, float), 0.6), later)


@pytest.mark.parametrize(
    ("shape", "coefficient", "steps", "cause"),
    [
        ((64, 64), 20, 1, r"shape \(1, 64, 64\)"),
        ((1, 64, 64), None, 1, "positive length"),
        ((1, 64, 64), -3, 1, "positive length"),
        ((3, 1, 64, 64), [20, 30], 1, "one each"),
        ((1, 64, 64), 20, -1, "whole number"),
    ],
)
def test_bad_arguments_are_named(shape, coefficient, steps, cause):
    with pytest.raises(ValueError, match=cause):
        make("ks2d").advance(np.zeros(shape), coefficient, steps)


def test_sines_are_halved_for_kdv():
    point, x = {"a1": 1, "phi1": 0.3, "a2": -0.5, "phi2": 2}, 2 * np.pi * np.arange(128) / 128
    expected = np.sin(x + 0.3) - 0.5 * np.sin(2 * x + 2)
    assert make("ks1d").initial(point)[0] == pytest.approx(expected, abs=1e-6)
    assert make("kdv1d").initial(point)[0] == pytest.approx(expected / 2, abs=1e-6)


@pytest.mark.parametrize("cutoff", [2, 3.9, 8])
def test_the_fourier_state_is_the_sum_of_its_waves(cutoff):
    solver = make("ks2d", 33)
    point, c = random_points(solver, 1)[0] | {"cutoff": cutoff}, int(cutoff)
    x, y = np.indices((33, 33)) * 2 * np.pi / 33
    modes = [(kx, ky) for kx in [*range(c + 1), *range(-c, 0)] for ky in range(c + 1)]
    total = sum(
        (a if kx == 0 else a / 2)
        * np.exp(-((np.hypot(kx, ky) / c) ** point["taper"]))
        * np.cos(kx * x + ky * y + phase)
        for (kx, ky), a, phase in zip(modes, point["amplitude"], point["phase"], strict=False)
    )
    assert solver.initial(point)[0] == pytest.approx(total / abs(total).max(), abs=1e-6)


def test_the_middle_of_the_space_has_no_waves_and_starts_at_rest():
    solver = make("kolmogorov")
    assert not solver.initial(space_of(solver).point(np.full(309, 0.5))).any()


def test_a_blob_takes_from_u_or_adds_to_v_at_its_centre():
    solver = make("gray_scott", 20)
    one = [1] + [0] * 7
    point = random_points(solver, 1)[0] | {"u_amplitude": one, "v_amplitude": one}
    point |= {"u_x": [0.25] * 8, "u_y": [0.5] * 8, "v_x": [0.75] * 8, "v_y": [0.2] * 8}
    u, v = solver.initial(point)
    assert u[5, 10] == u.min() == 7 / 8 and v[15, 4] == v.max() == 1 / 8
    a, b, rho = 0.05 / point["v_sigma_x"][0], 0.1 / point["v_sigma_y"][0], point["v_rho"][0]
    expected = np.exp(-(a * a - 2 * rho * a * b + b * b) / (2 * (1 - rho**2))) / 8
    assert v[16, 6] == pytest.approx(expected)


def test_solving_on_a_cpu_imports_no_torch():
    script = (
        "import sys, numpy, ogas_hpc.pdes;"
        "ogas_hpc.pdes.make('ks2d').advance(numpy.ones((1, 64, 64)), 20);"
        "print({'torch', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
