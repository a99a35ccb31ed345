"""Following a campaign to its end."""

import math
import time
from collections.abc import Iterator

from ogas_hpc.coordinator.overview import overview
from ogas_hpc.domain import Status
from ogas_hpc.schedulers import Job, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory

REFRESH_SECONDS = 0.25

Views = Iterator[tuple[Status, list[Job]]]


def views(directory: CampaignDirectory) -> Views:
    """Yield the status and the jobs, until the state is final and no job is alive.

    The status file is read each time, but the scheduler is shared with the whole site.
    """
    scheduler = open_scheduler(directory.path, directory.campaign)
    status, polled, pause = directory.status(), -math.inf, REFRESH_SECONDS
    while True:
        if (written := directory.status()).updated != status.updated:
            status = written
        due = min(pause, scheduler.interval) if status.ended else scheduler.interval
        if time.monotonic() - polled >= due:
            pause = 2 * due if status.ended else REFRESH_SECONDS
            status, jobs = overview(directory, scheduler)
            polled = time.monotonic()
            if status.ended and not any(job.alive for job in jobs):
                yield status, jobs
                return
        yield status, jobs
        time.sleep(REFRESH_SECONDS)
