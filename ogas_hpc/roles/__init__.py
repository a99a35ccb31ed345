"""The three jobs, and the processes that the trainer job starts."""

from importlib import import_module
from pathlib import Path

from ogas_hpc.domain import Role


def run(role: Role, directory: Path) -> int:
    """What each task of a job runs. Return its exit status."""
    from ogas_hpc.roles.notices import Notices

    notices = Notices()  # Before the slow imports, during which a warning would be fatal.
    from ogas_hpc.roles.reporting import start_logging
    from ogas_hpc.store.directory import CampaignDirectory

    start_logging(role)
    status: int = import_module(f"{__name__}.{role}").run(CampaignDirectory(directory), notices)
    return status
