"""What a task runs: `python -m ogas_hpc.schedulers ENTRY ROLE DIRECTORY`."""

import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    entry, role, directory = sys.argv[1:]
    sys.exit(import_module(entry).run(role, Path(directory)))
