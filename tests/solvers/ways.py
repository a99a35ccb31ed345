"""Campaign files and builds, for running one simulation without a campaign."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ogas_hpc import solvers
from ogas_hpc.config import read_campaign

JOBS = Path(__file__).parents[2] / "jobs"
OUR_PROGRAMS = Path(sys.executable).parent
SYSTEM_PATH = os.pathsep.join(each for each in os.get_exec_path() if Path(each) != OUR_PROGRAMS)
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pmix_base_tcp_if_include": "lo",
    "PMIX_MCA_ptl_tcp_if_include": "lo",
}


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name, path=SYSTEM_PATH)]
    return pytest.mark.skipif(bool(missing) and "CI" not in os.environ, reason=f"needs {missing}")


def settings(folder, keys, **files):
    """Write a campaign file of dotted keys beside `files`, whose `_py` is `.py`."""
    for name, text in files.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text)
    keys = {"problem.solver": "program", "space.a": [0, 1], "cluster.scheduler": "local", **keys}
    file = folder / "campaign.toml"
    file.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return read_campaign(file)


def frames(campaign, **point):
    return [frame for (frame,) in solvers.load_solver(campaign)([{"a": 0.5, **point}])]


def failure(campaign, **point):
    with pytest.raises(solvers.SimulationError) as caught:
        frames(campaign, **point)
    return f"{caught.value.failure}: {caught.value.detail}"


def shell(folder, line):
    """As a user builds: with the system's compilers and MPI first, and `ogas` at hand."""
    path = f"{SYSTEM_PATH}{os.pathsep}{OUR_PROGRAMS}"
    environment = {**os.environ, "PATH": path}
    done = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def built_job(name, folder):
    shutil.copytree(JOBS / name, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    if (folder / "Makefile").exists():
        shell(folder, "make")
    return folder / "campaign.toml"
