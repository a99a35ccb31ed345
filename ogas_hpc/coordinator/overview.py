"""A campaign seen from outside its trainer."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ogas_hpc.domain import Status
from ogas_hpc.schedulers import Job, Scheduler, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.files import tail

_TAIL_BYTES, _TAIL_LINES = 8192, 25


def overview(
    directory: CampaignDirectory, scheduler: Scheduler | None = None
) -> tuple[Status, list[Job]]:
    """Return the status file, corrected by what the scheduler knows, and all jobs."""
    scheduler = scheduler or open_scheduler(directory.path, directory.campaign)
    before = directory.status()
    jobs = scheduler.poll()
    status = directory.status()
    trainers = [job for job in jobs if job.role == "trainer"]
    alive = [job for job in trainers if job.alive]
    # A status that changed meanwhile has a living author, whom the poll may have missed.
    if trainers and not status.ended and status.updated == before.updated:
        if not alive:
            _explain_absence(status, directory, scheduler, trainers)
        elif all(job.state == "pending" for job in alive):
            status.state, status.reason = "pending", "the trainer job waits in the queue"
    if status.state != "running":
        status.simulations.running = status.held_out.running = status.workers = 0
        status.seconds_left = None
    status.cpu_hours, status.gpu_hours = hours_of(jobs)
    return status, jobs


def cancellation(
    directory: CampaignDirectory, scheduler: Scheduler | None = None, trainer: str | None = None
) -> str:
    """Say how a person has cancelled the campaign, if one has: by a request, or by ending its
    `trainer` job. Only for the latter is the scheduler asked."""
    with contextlib.suppress(FileNotFoundError):
        return directory.cancel_request.read_text() or "cancelled on request"
    if scheduler and trainer and scheduler.was_cancelled(trainer):
        return f"trainer job {trainer} was cancelled"
    return ""


def hours_of(jobs: Sequence[Job], since_poll: float = 0) -> tuple[float, float]:
    """CPU and GPU hours, over all retries and resumes."""
    spent = [(job, (job.seconds + since_poll * (job.state == "running")) / 3600) for job in jobs]
    return sum(job.cpus * t for job, t in spent), sum(job.gpus * t for job, t in spent)


def log_tail(log: Path) -> str:
    lines = tail(log, _TAIL_BYTES).splitlines()[-_TAIL_LINES:]
    return "\n".join([f"{log}:", *lines]) if lines else ""


def _explain_absence(
    status: Status, directory: CampaignDirectory, scheduler: Scheduler, trainers: list[Job]
) -> None:
    last = max(trainers, key=lambda job: job.started or 0)
    if reason := cancellation(directory, scheduler, last.id):
        status.state, status.reason = "cancelled", reason
    elif last.state == "failed" and last.id != directory.journal().job:
        status.state, status.reason = "failed", f"trainer job {last.id} could not start"
        status.log = log_tail(last.log)
    else:
        status.state = "interrupted"
        status.reason = f"trainer job {last.id} ended ({last.state}), and none follows it"
        status.log = log_tail(last.log)
