"""The last checks before any job is queued: those that need to know the problem or the machine."""

from pathlib import Path

from ogas_hpc import solvers
from ogas_hpc.buffer import check_buffer
from ogas_hpc.config import Campaign
from ogas_hpc.config.frames import check_frames
from ogas_hpc.coordinator.held_out import check_shared_set
from ogas_hpc.domain import CampaignError
from ogas_hpc.schedulers import choose_scheduler
from ogas_hpc.solvers.levels import check_levels
from ogas_hpc.store.journal import Journal


def admit(campaign: Campaign, file: Path, journal: Journal | None = None) -> Campaign:
    """Return the campaign with its scheduler chosen. Faults are laid at `file`'s door.

    A resumed campaign's `journal` knows its frames.
    """
    try:
        problem = solvers.describe(campaign)
        check_buffer(campaign, problem)
        check_frames(campaign, journal.seen(problem) if journal else problem)
        check_shared_set(campaign, problem)
        campaign = choose_scheduler(campaign)
        check_levels(campaign)
        return campaign
    except CampaignError as error:
        error.file = error.file or file
        raise
