"""Putting a checked campaign's jobs in the queue. A refusal leaves its folder as it was."""

import shutil
from contextlib import suppress
from pathlib import Path

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Status
from ogas_hpc.schedulers import launch
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.lists import Listed, write_lists


def begin(path: Path, campaign: Campaign, lists: dict[str, Listed]) -> CampaignDirectory:
    """In a new or empty folder. Raise `FileExistsError` if another submission got there first."""
    existed = path.exists()
    try:
        directory = CampaignDirectory.create(path, campaign, Path(campaign.file))
        write_lists(path, lists)
        launch(path, campaign)
    except FileExistsError:
        raise
    except BaseException:
        with suppress(OSError):
            for entry in path.iterdir():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            if not existed:
                path.rmdir()
        raise
    return directory


def begin_again(directory: CampaignDirectory, campaign: Campaign, before: Status) -> None:
    """With these settings. None of its jobs may be alive."""
    stored = directory.relocated()
    directory.source = Path(campaign.file or directory.source)
    directory.reopen(campaign)
    try:
        launch(directory.path, campaign)
    except BaseException:
        directory.reopen(stored)
        directory.write_status(before)
        raise
