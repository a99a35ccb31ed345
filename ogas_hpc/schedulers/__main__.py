"""What a task runs: `python -m ogas_hpc.schedulers ENTRY ROLE DIRECTORY`."""

import contextlib
import os
import sys
from importlib import import_module
from pathlib import Path

from ogas_hpc.schedulers.job import current_task
from ogas_hpc.schedulers.steps import number_file

if __name__ == "__main__":
    entry, role, directory = sys.argv[1:]
    if "OGAS_FIRST_NODE" in os.environ and role != "trainer":  # A step of a single allocation.
        with contextlib.suppress(OSError):
            number_file(Path(directory), current_task().id).write_text(os.environ["SLURM_STEP_ID"])
    sys.exit(import_module(entry).run(role, Path(directory)))
