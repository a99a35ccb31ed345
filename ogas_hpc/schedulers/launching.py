"""A campaign's first jobs: where they run, what they would cost, and submitting them."""

import contextlib
import logging
import shutil
from pathlib import Path

from msgspec import Struct

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError, Role
from ogas_hpc.schedulers.drafts import draft, draft_allocation
from ogas_hpc.schedulers.job import SchedulerError
from ogas_hpc.schedulers.registry import Submission
from ogas_hpc.schedulers.scheduler import ENTRY, open_scheduler
from ogas_hpc.schedulers.scripts import Scripts
from ogas_hpc.schedulers.steps import Group, first_groups

logger = logging.getLogger(__name__)


class Planned(Struct, frozen=True):
    role: Role
    script: str
    count: int
    cpu_hours: float
    """For all `count` jobs, if they run to their time limit once."""
    gpu_hours: float
    per_hour: bool = False
    """There is no time limit, so the figures are the cost of one hour."""
    pool: str = ""


def choose_scheduler(campaign: Campaign) -> Campaign:
    """Run locally without being asked only where this cannot be a login node."""
    if campaign.cluster.scheduler is not None:
        return campaign
    if shutil.which("sbatch"):
        raise CampaignError(
            "this machine has Slurm, and the campaign does not say where to run",
            'set scheduler = "slurm" under [cluster], or "local" to run on this very machine',
            key="cluster.scheduler",
        )
    cluster = campaign.cluster.model_copy(update={"scheduler": "local"})
    return campaign.model_copy(update={"cluster": cluster})


def plan(directory: Path, campaign: Campaign, source: Path | None = None) -> list[Planned]:
    """What `launch` would submit for the campaign file `source`. Writes nothing."""
    directory, cluster = directory.absolute(), campaign.cluster
    scripts = Scripts(directory, campaign, ENTRY, source)

    def planned(submission: Submission, count: int) -> Planned:
        role, pool = submission.role, submission.pool
        if submission.kind == "slurm":
            options = scripts.options(submission, count, None if role == "trainer" else "TRAINER")
            script = scripts.batch(submission, options)
        else:
            script = scripts.body(submission)
        asked = Group(role, pool).resources(campaign)
        limit = asked.time if submission.kind == "slurm" else None
        # Steps cost nothing on top of their allocation.
        hours = 0 if submission.kind == "step" else count * (limit or 3600) / 3600
        per_hour = limit is None and submission.kind != "step"
        return Planned(
            role, script, count, hours * submission.cpus, hours * submission.gpus, per_hour, pool
        )

    jobs = [
        planned(draft(directory, campaign, role, pool=pool), count)
        for (role, pool), count in first_groups(campaign).items()
    ]
    if cluster.scheduler == "slurm" and cluster.single_allocation:
        jobs.insert(0, planned(draft_allocation(directory, campaign), 1))
    return jobs


def launch(directory: Path, campaign: Campaign, entry: str = ENTRY) -> None:
    """Submit the trainer, and the other roles to start after it. On any failure, none is left."""
    scheduler = open_scheduler(directory, campaign, entry)
    earlier = {job.id for job in scheduler.poll() if job.alive}
    trainer = None
    try:
        for (role, pool), count in first_groups(campaign).items():
            ids = scheduler.submit(role, count, trainer, pool)
            if not ids:
                raise SchedulerError(
                    f"the site's cap on submitted jobs leaves no room for the {role}",
                    "wait for your other jobs to end, or set cluster.single_allocation = true",
                )
            if 1 < len(ids) < count:
                scheduler.cancel([ids.pop()])  # Room for the trainer's standby.
            if len(ids) < count:
                logger.warning("The site takes %d of %d solver tasks for now", len(ids), count)
            trainer = trainer or ids[0]
    except BaseException:
        with contextlib.suppress(SchedulerError):
            scheduler.cancel({job.id for job in scheduler.poll() if job.alive} - earlier)
        raise
