"""What a user's solver starts with, and how all that it started is ended."""

import contextlib
import os
import shutil
import signal
import sys
import time
from functools import cache
from importlib import metadata
from pathlib import Path

import psutil

from ogas_hpc.config.layers import TEMPLATES

_GRACE, _LONGEST = 2, 30
# A launcher would take the job's one Slurm task for one slot, and bind to other workers' cores.
_ON_OUR_CORES = {
    "OMPI_MCA_ras": "^slurm",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_ras": "^slurm",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "HYDRA_RMK": "user",
}


def own_mpi(folder: Path) -> dict[str, str]:
    """Variables under which the user's MPI is found, never the `mpich` wheel's. Uses `folder`."""
    variables = {name: os.environ.get(name, value) for name, value in _ON_OUR_CORES.items()}
    if "OMPI_COMM_WORLD_RANK" not in os.environ:  # So these are settings, not a launcher's state.
        variables |= {k: v for k, v in os.environ.items() if k.startswith("OMPI_")}
    if not _wheel_programs():
        return variables
    # The wheel's programs lie beside `python`, which must stay, so others are put in front of them.
    ours, path = _wheel_programs()[0].parent, os.get_exec_path()
    others = [entry for entry in path if Path(entry).resolve() != ours]
    folder.mkdir()
    for program in _wheel_programs():
        theirs = shutil.which(program.name, path=os.pathsep.join(others))
        (folder / program.name).symlink_to(Path(theirs or TEMPLATES / "no-mpi.sh").absolute())
    hidden = [each for entry in path for each in [str(folder)] * (entry not in others) + [entry]]
    return variables | {"PATH": os.pathsep.join(hidden), "OGAS_WHEEL_PREFIX": sys.prefix}


def sweep(variable: str, value: str) -> None:
    """End the processes that have this variable, and their descendants. Return once they are gone.

    The variable finds those that have left their session or lost their parent.
    """
    mark, began = os.fsencode(f"{variable}={value}\0"), time.monotonic()
    left: set[psutil.Process] = set()
    while (waited := time.monotonic() - began) < _LONGEST:
        found = _marked(mark) - left
        if not (left := set(filter(_alive, left | found))):
            return
        # SIGTERM comes first, since it lets `mpiexec` remove its shared memory.
        for process in found if waited < _GRACE else left:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGTERM if waited < _GRACE else signal.SIGKILL)
        time.sleep(0.01 + waited / 4)


def _marked(mark: bytes) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error), open(f"/proc/{pid}/environ", "rb") as file:  # noqa: PTH123
            if mark in file.read() and (process := psutil.Process(pid)) not in found:
                found |= {process, *process.children(recursive=True)}
    return found


def _alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@cache
def _wheel_programs() -> list[Path]:
    with contextlib.suppress(metadata.PackageNotFoundError):
        files = metadata.files("mpich") or []
        return [Path(file.locate()).resolve() for file in files if file.parent.name == "bin"]
    return []
