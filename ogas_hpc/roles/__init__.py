"""The three jobs, and the processes that the trainer job starts."""

import os
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from ogas_hpc.domain import Role


def run(role: Role, directory: Path) -> NoReturn:
    """What each task of a job runs. It does not wait for threads, whose peers may be gone."""
    from ogas_hpc.roles.notices import Notices

    notices = Notices()  # Before the slow imports, during which a warning would be fatal.
    from ogas_hpc.roles.reporting import start_logging
    from ogas_hpc.store.directory import CampaignDirectory

    start_logging(role)
    os._exit(import_module(f"{__name__}.{role}").run(CampaignDirectory(directory), notices))
