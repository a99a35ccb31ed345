"""`ogas cancel`"""

from ogas_hpc.cli.common import Directory
from ogas_hpc.cli.status import print_status
from ogas_hpc.coordinator.endings import cancel
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.domain import CampaignError
from ogas_hpc.store.directory import CampaignDirectory


def command(path: Directory) -> None:
    """Have the trainer take a checkpoint, then end every job. The campaign can be resumed."""
    directory = CampaignDirectory(path)
    cancel(directory)
    status, jobs = overview(directory)
    print_status(directory, status, jobs)
    if left := [job.id for job in jobs if job.alive]:
        cause = f"these jobs were told to end, and have not yet: {' '.join(left)}"
        raise CampaignError(cause, "run the command again in a moment", file=path)
