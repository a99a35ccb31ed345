"""Meshes from MPI ranks, the C client and OpenFOAM."""

import shutil
import sys

import numpy as np
import pytest

from tests.solvers.conftest import scratch  # noqa: F401
from tests.solvers.ways import JOBS, frames, needs, settings, shell

pytestmark = pytest.mark.slow
MESH = {"program.mesh": True, "program.coordinates": ["x"]}

RANKS = """
import os
import numpy as np
from ogas_hpc import Frame

def simulate(point):
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    x = 10 * rank + np.arange(rank)
    yield Frame({"u": x}, positions=x, regions={"first": x == 10 * rank})
    yield Frame({"u": -x})
"""

CLIENT = """
#include "ogas.h"
int main(void) {
    double x[] = {0, 1, 4}, volume[] = {1, 2, 3};
    ogas_open(0, 1);
    ogas_send("x", x, 1, (int[]){3});
    ogas_send("volume", volume, 1, (int[]){3});
    for (int step = 0; step < 2; step++) {
        ogas_send("u", step ? x : volume, 1, (int[]){3});
        ogas_end_frame(step);
    }
    ogas_close();
}
"""


@needs("mpiexec")
def test_each_rank_yields_the_points_that_it_owns(tmp_path):
    keys = {"problem.solver": "s.py:simulate", "problem.python": f"mpiexec -n 3 {sys.executable}"}
    _, last = frames(settings(tmp_path, keys, s_py=RANKS))
    assert (-last.values).tolist() == last.geometry.positions.tolist() == [[10, 20, 21]]
    assert last.geometry.regions.tolist() == [[True, True, False]]


@needs("cc")
def test_a_client_sends_its_mesh_once_as_fields(tmp_path):
    campaign = settings(tmp_path, MESH | {"program.commands": "{{ folder }}/a.out"}, s_c=CLIENT)
    shell(tmp_path, "ogas client && cc s.c ogas.c")
    first, last = frames(campaign)
    assert (first.fields, last.values.tolist()) == (("u",), [[0, 1, 4]])
    assert last.geometry.weights.tolist() == [1, 2, 3]


@needs("icoFoam")
def test_openfoam_gives_its_cells_centres_and_volumes_as_fields(tmp_path):
    shutil.copytree(JOBS / "cavity/case", tmp_path / "case")
    control = tmp_path / "case/system/controlDict"
    control.write_text(control.read_text().replace("endTime 10", "endTime 0.5"))
    post = [f"postProcess -latestTime -func writeCell{each}" for each in ("Centres", "Volumes")]
    keys = MESH | {
        "problem.kind": "steady",
        "program.environment.WM_PROJECT_DIR": "/usr/share/openfoam",
        "program.case": "case",
        "program.commands": ["blockMesh", "icoFoam", *post],
        "program.output": ["{time}/p", "{time}/C", "{time}/V"],
        "program.fields": "p",
        "program.coordinates": ["C.x", "C.y"],
        "program.weights": "V",
    }
    (frame,) = frames(settings(tmp_path, keys), viscosity=0.01, lid_speed=1)
    assert len(np.unique(frame.geometry.positions, axis=1).T) == frame.values.size > 1
