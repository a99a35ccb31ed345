"""Solvers built with the C and Fortran client."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.solvers import check_solver
from tests.solvers.ways import built_job, failure, frames, needs, settings, shell

HERE = Path(__file__).parent
pytestmark = [pytest.mark.slow, needs("cc", "make")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a user's build")
    strict = "cc -std=c99 -pedantic -Wall -Wextra -Werror"
    shell(
        folder, f"ogas client && {strict} -c ogas.c && {strict} -I. {HERE}/parts.c ogas.o -o parts"
    )
    return folder


def ranks(built, numbers, count):
    """Processes that are told their ranks, as a launcher would."""
    (built / "launch").write_text(f'for r in {numbers}; do "$1" $r {count} & done; wait')
    return settings(built, {"program.commands": "sh {{ folder }}/launch {{ folder }}/parts"})


@pytest.mark.parametrize("count", [1, 2, 4, 9])
def test_uneven_parts_with_ghost_cells_make_the_same_frame(built, count):
    found = frames(ranks(built, " ".join(map(str, range(count))), count), fault="none")
    assert np.array_equal(found, [t + np.arange(21).reshape(1, 7, 3) for t in (0, 100)])


@pytest.mark.parametrize(
    ("numbers", "count", "fault", "words"),
    [
        ("0 1", 2, "gap", "leave a gap at cell (2, 0)"),
        ("0 1", 2, "overlap", "overlap"),
        ("0 2", 3, "none", "rank 1 of 3 never called ogas_open"),
        ("0 1", 2, "short", "rank 1 never ended frame 1"),
        ("0 0 0 0", 1, "none", "each say they are rank 0 of 1; start the solver with the mpiexec"),
        ("0", 1, "unclosed", "ended without ogas_close"),
        ("0", 1, "typo", "did you mean a?"),
        ("0", 1, "vector", "into 2 numbers, and it is 0.5"),
        ("0", 1, "twelve chars", "into 11 characters"),
        ("", 1, "none", "sent no frames"),
    ],
)
def test_a_frame_that_is_not_whole_or_a_wrong_call_is_named(built, numbers, count, fault, words):
    assert words in failure(ranks(built, numbers, count), fault=fault)


def test_a_solver_run_by_hand_says_how_to_run_it(built):
    done = subprocess.run([built / "parts", "0", "1"], capture_output=True, text=True)
    assert done.returncode == 1 and "ogas-submit" in done.stderr


@needs("gfortran")
def test_fortran_axes_and_strided_slices_arrive_right(built):
    strict = "gfortran -std=f2003 -Wall -Wextra -Werror -fcheck=bounds"
    shell(built, f"{strict} ogas_mod.f90 {HERE}/axes.f90 ogas.o -o axes")
    campaign = settings(built, {"program.commands": "{{ folder }}/axes"})
    (frame,) = frames(campaign, scheme="weno", v=[9.0, 2.0])
    whole = np.fromfunction(lambda i, j, k: 111 + 100 * i + 10 * j + k, (3, 5, 7))
    assert (frame.fields, frame.time) == (("whole", "strided", "single"), 0.5)
    assert np.array_equal(frame, [whole, 2 * whole, whole])


@needs("mpifort", "gfortran")
def test_the_fortran_job_gives_identical_frames_on_1_2_and_4_ranks(tmp_path):
    file = built_job("fortran_heat", tmp_path)
    campaigns = [read_campaign(file, [f"cluster.solvers.cpus={count}"]) for count in (1, 2, 4)]
    one, *others = (np.array(frames(c, diffusivity=0.05, spot=[0.25, 0.5])) for c in campaigns)
    assert all(other.tobytes() == one.tobytes() for other in others)
    assert (one.shape, one[0, 0, 7, 15]) == ((16, 1, 32, 30), 400)
    # A Gaussian's peak falls as 1 / (1 + 4 κ t / width²).
    assert one[5].max() - 300 == pytest.approx(100 / (1 + 4 * 0.05 * 0.1 / 0.01), rel=0.03)


def test_the_c_job_moves_its_bump_with_the_wind(tmp_path):
    campaign = read_campaign(built_job("c_advection", tmp_path))
    check_solver(campaign)
    last = frames(campaign, wind=[0.625, 0.0], width=0.1)[10]
    assert (last.time, last.units) == (pytest.approx(0.4), {"concentration": "kg/m^3"})
    assert np.unravel_index(last.values.argmax(), (1, 32, 24)) == (0, 24, 12)
