"""A frame as a user gets it wrong is answered with its cause and a fix, in either interpreter."""

import sys

import numpy as np
import pytest

from ogas_hpc import Frame
from tests.solvers.ways import failure, settings

SOLVER = """
import numpy as np
from ogas_hpc import Frame

def simulate(point):
    u, x = np.ones(8), np.arange(16.0).reshape(8, 2)
    yield {}
"""
FLAWS = {
    "u": "shape: frame 0 has shape (8,); yield (channels, *grid)",
    "{'u': u, 'v': u[1:]}": 'field "u" of shape (8,), and a field "v" of shape (7,); give all',
    "{'u': u, 'v': u * 1j}": 'shape: frame 0 has a field "v" that is complex; give its real',
    "{'u': u, 'v': None}": 'field "v" that is None; give real arrays',
    "np.array([['a']])": "shape: frame 0 has type <U1; give real arrays",
    "{'drag': 1.0}": "a lone number as [number]",
    "(0.1, u[None])": "a time goes in ogas_hpc.Frame(values, time=t)",
    "{}": "shape: frame 0 is empty; ",
    "{'u': u, 'v': np.where(x[:, 0] == 6, np.nan, u)}": 'field "v" is nan at [3]; stabilise',
    "Frame({'u': u}, positions=x, regions={'wall': {1, 2}})": "wall",
    "Frame({'U': x}, positions=x)": "each component of a vector is a field",
}


@pytest.mark.parametrize("python", [None, pytest.param(sys.executable, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("yielded", "words"), FLAWS.items())
def test_a_wrong_frame_has_a_cause_and_a_fix(tmp_path, python, yielded, words):
    keys = {"problem.solver": "flawed.py:simulate"} | ({"problem.python": python} if python else {})
    assert words in failure(settings(tmp_path, keys, flawed_py=SOLVER.format(yielded)))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"time": "noon"}, "give a real number"),
        ({"time": 1j}, "give a real number"),
        ({"units": "m/s"}, "give a dict"),
        ({"units": {"v": "m/s"}}, "a dict with those names"),
        ({"start": (0, 0), "grid": (8,)}, "a whole number for each grid axis"),
        ({"start": (0.5,), "grid": (8,)}, "a whole number for each grid axis"),
    ],
)
def test_a_wrong_argument_of_a_frame_has_a_fix(keywords, words):
    with pytest.raises(ValueError, match=words):
        Frame({"u": np.ones(8)}, **keywords)


def test_arguments_of_a_frame_that_can_mean_one_thing_are_taken():
    frame = Frame(np.ones((1, 8)), np.array([0.5]), "rho", None, start=0, grid=8)
    assert (frame.time, frame.fields, frame.start, frame.grid) == (0.5, ("rho",), (0,), (8,))
    assert Frame(np.ones((2, 8)), fields=np.array(["u", "v"])).fields == ("u", "v")
