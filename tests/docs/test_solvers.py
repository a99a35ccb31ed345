"""The solvers that are shown run one simulation each, and the imports make their archives."""

import itertools
import os
from dataclasses import replace
from pathlib import Path

import h5py
import meshio
import numpy as np
import pytest

from ogas_hpc import pdes
from ogas_hpc.config import read_campaign
from ogas_hpc.pdes.equations import PDE
from ogas_hpc.pdes.solver import Solver
from ogas_hpc.solvers import check_solver, load_solver
from ogas_hpc.store.archive import Archive
from tests.data.well import write_well
from tests.docs.pages import Example
from tests.solvers.ways import OPEN_MPI, needs, shell

README = Example("README", "def simulate")
OPENFOAM, MPI = Example("your-solver", "icoFoam"), Example("your-solver", "mpiexec")
C, FORTRAN = Example("your-solver", "(int[])"), Example("your-solver", "use ogas")
ON_MESH = Example("meshes", 'flow.vtu"')
BUILT_IN, EQUATION = Example("problems", "pdes.make"), Example("problems", "class Burgers")
GRID_IMPORTS = Example("your-data", "ogas import")
RUNS, MESH_IMPORT = Example("meshes", "file,speed"), Example("meshes", "ogas import")
PROGRAM = {"problem__solver": "program", "space__viscosity": [0.01, 0.05]}

IN_C = """
#include "ogas.h"
enum { NX = 3, NY = 4 };
double u[NX][NY];
void advance(double u[NX][NY], double by) { u[2][1] += by; }
int main(void) {
%s}
"""
IN_FORTRAN = """
%s
implicit none
integer :: step
double precision :: viscosity, u(3, 4) = 0
%s
contains
subroutine advance(u, by)
    double precision :: u(3, 4), by
    u(3, 2) = u(3, 2) + by
end subroutine
end
"""


def triangles(file):
    points = np.array([[0.0, 0, 0], [3, 0, 0], [0, 1, 0], [3, 3, 0]])
    fields = {"U": points + 1, "p": points[:, 0], "wall": points[:, 1]}
    meshio.Mesh(points, [("triangle", [[0, 1, 2], [1, 3, 2]])], fields).write(file)


def simulated(file, **point):
    check_solver(campaign := read_campaign(file))
    return [frame for (frame,) in load_solver(campaign)([{"viscosity": 0.02, **point}])]


def test_the_readmes_solver_gives_a_frame(desk):
    desk.write({"solver.py": f"state = [[1, 2]]\n{README.text}"})
    file = desk.campaign_file("c.toml", **PROGRAM | {"problem__solver": "solver.py:simulate"})
    assert [frame.values.tolist() for frame in simulated(file)] == [[[1, 2]]]


@pytest.mark.slow
@needs("cc", "gfortran")
@pytest.mark.parametrize("build", ["cc main.c ogas.c", "gfortran ogas_mod.f90 main.f90 ogas.c"])
def test_c_and_fortran_send_the_same_frames(desk, build):
    use, calls = FORTRAN.text.split("\n", 1)
    desk.write({"main.c": IN_C % C.text, "main.f90": IN_FORTRAN % (use, calls)})
    desk.run(["ogas", "client"])
    shell(".", build)
    frames = simulated(
        desk.campaign_file("c.toml", program__commands="{{folder}}/a.out", **PROGRAM)
    )
    assert [frame.time for frame in frames] == pytest.approx(np.arange(50) / 10)
    assert frames[-1].values[0, 2, 1] == frames[-1].values.sum() == pytest.approx(49 * 0.02)


@pytest.mark.slow
@needs("mpifort", "gfortran")
def test_the_mpi_settings_run_the_fortran_job_on_four_ranks(desk):
    os.chdir("jobs/fortran_heat")
    os.environ.update(OPEN_MPI)
    shell(".", "make")
    frames = simulated(
        desk.campaign_file("c.toml", MPI, **PROGRAM), diffusivity=0.1, spot=[0.5] * 2
    )
    assert frames[0].values.max() > frames[-1].values.max() > 0


@pytest.mark.slow
@needs("icoFoam")
def test_the_openfoam_settings_run_the_cavity(desk):
    os.chdir("jobs/cavity")
    os.environ.setdefault("WM_PROJECT_DIR", "/usr/share/openfoam")
    file = desk.campaign_file("c.toml", OPENFOAM, space__lid_speed=[0, 1], **PROGRAM)
    last = simulated(file, lid_speed=1.0)[-1]
    assert last.fields == ("U.x", "U.y", "p") and 0.5 < last.values[0].max() < 1


def test_a_program_on_a_mesh_gives_its_points_and_their_areas(desk):
    desk.write({"case/solver": "#!/bin/sh\ncp made.vtu flow.vtu", "case/case.in": "{{viscosity}}"})
    Path("case/solver").chmod(0o755)
    triangles("case/made.vtu")
    more = {"problem__kind": "steady", "program__case": "case"}
    (frame,) = simulated(desk.campaign_file("c.toml", ON_MESH, **PROGRAM, **more))
    assert frame.values.shape == (3, 4) and frame.geometry.weights.sum() == pytest.approx(6)


@pytest.mark.slow
def test_a_built_in_solver_runs_on_its_own(desk, monkeypatch):
    endless = Solver.frames
    monkeypatch.setattr(Solver, "frames", lambda *given: itertools.islice(endless(*given), 10))
    point = {"cutoff": 4, "taper": 2, "amplitude": np.ones(153), "phase": np.arange(153.0)}
    names = desk.python(BUILT_IN, point=point)
    assert names["frame"] == pytest.approx(names["later"], abs=0.05)


def test_the_equation_that_is_shown_decays_as_it_says(desk):
    burgers = replace(pdes.make("kdv1d").problem, pde=desk.python(EQUATION, PDE=PDE)["Burgers"])
    faint = 1e-4 * np.sin(2 * np.pi * np.arange(64) / 64)[None]
    decayed = faint * np.exp(-0.02 * (2 * np.pi) ** 2)
    assert Solver(burgers, 64).advance(faint, None) == pytest.approx(decayed, abs=1e-7)


@pytest.mark.slow
def test_files_on_grids_are_imported(desk):
    for part, numbers in (("train", (1, 2)), ("valid", (3,))):
        Path("active_matter/data", part).mkdir(parents=True)
        for number in numbers:
            write_well(Path(f"active_matter/data/{part}/{number}.hdf5"), number)
            with h5py.File(f"burgers_{number}.h5", "w") as file:
                file["tensor"], file.attrs["Nu"] = np.ones((2, 5, 16)), number / 10
    desk.sh(GRID_IMPORTS)
    assert Path("matter.zarr/validation").is_dir()
    problem = Archive(Path("burgers.zarr")).problem
    assert (problem.shape, problem.periodic, *problem.space.parameters) == ((1, 16), True, "Nu")


def test_runs_on_meshes_are_imported_from_their_table(desk):
    desk.write({"runs.csv": RUNS.text, "run_1/flow.vtu": "", "run_2/flow.vtu": ""})
    for file in Path().glob("run_*/flow.vtu"):
        triangles(file)
    desk.sh(MESH_IMPORT)
    problem = Archive(Path("cars.zarr")).problem
    assert (*problem.space.parameters, *problem.mesh.regions) == ("speed", "angle", "wall")
