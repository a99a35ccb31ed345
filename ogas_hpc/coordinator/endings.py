"""Ending a campaign or an incarnation in good order, and what becomes of its jobs."""

import contextlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ogas_hpc.coordinator.overview import cancellation, overview
from ogas_hpc.domain import CampaignState
from ogas_hpc.schedulers import Job, Scheduler, SchedulerError, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ending:
    kind: Literal[
        "finished", "cancelled", "interrupted", "failed", "time limit", "terminated", "no solvers"
    ]
    reason: str = ""
    log: str = ""
    checkpoint: bool = True


def carry_out(ending: Ending, directory: CampaignDirectory, scheduler: Scheduler, job: str) -> int:
    """Return the trainer job's exit status. Any but 0 releases the standby."""
    log.info("the trainer stops: %s", ending.reason or ending.kind)
    match ending.kind:
        case "terminated":
            return 1
        case "time limit":
            if scheduler.requeue(job) or ensure_successor(scheduler, job):
                return 1
            ending = Ending("interrupted", "the time limit came, and no job could be queued")
        case "no solvers":
            if _queue_behind_solvers(scheduler, job):
                return 0
            ending = Ending("interrupted", ending.reason)
        case state:
            conclude(directory, state, ending.reason, ending.log)
            with contextlib.suppress(SchedulerError):  # The jobs then end by themselves.
                dismiss(scheduler, spare=job)
            return int(state == "failed")
    return carry_out(ending, directory, scheduler, job)


def cancel(directory: CampaignDirectory) -> None:
    """Have the trainer take a checkpoint and stop, then end every job that is left."""
    cluster = directory.campaign.cluster
    scheduler = open_scheduler(directory.path, directory.campaign)
    status, jobs = overview(directory, scheduler)
    if not status.ended:
        directory.cancel_request.touch()
        if any(job.role == "trainer" and job.state == "running" for job in jobs):
            _await_trainer(directory, cluster.heartbeat)
        if not directory.status().ended:
            conclude(directory, "cancelled", cancellation(directory))
    deadline = time.monotonic() + cluster.grace
    pause = 0.2
    while dismiss(scheduler) and time.monotonic() < deadline:
        time.sleep(pause)
        pause *= 2


def conclude(
    directory: CampaignDirectory, state: CampaignState, reason: str, log: str = ""
) -> None:
    """Record how the campaign ended."""
    directory.spare.unlink(missing_ok=True)
    status = directory.status()
    status.state, status.reason, status.log = state, reason, log
    directory.write_status(status)


def dismiss(scheduler: Scheduler, spare: str = "", jobs: Sequence[Job] = ()) -> list[str]:
    """Cancel every living job but `spare`, and return their ids."""
    # Queued ones first, or the trainer's end would release its standby.
    jobs = sorted(jobs or scheduler.poll(), key=lambda job: job.state != "pending")
    living = [job.id for job in jobs if job.alive and job.id != spare]
    if living:
        scheduler.cancel(living)
    return living


def keep_standby(scheduler: Scheduler, jobs: Sequence[Job], trainer: str) -> bool:
    """Queue a standby unless another trainer job is alive. Say whether there is one."""
    queued = any(job.role == "trainer" and job.alive and job.id != trainer for job in jobs)
    return queued or bool(scheduler.submit_standby(trainer))


def ensure_successor(scheduler: Scheduler, trainer: str) -> bool:
    """See to it that another trainer job follows `trainer`, and say whether one does."""
    with contextlib.suppress(SchedulerError):
        return keep_standby(scheduler, scheduler.poll(), trainer) or bool(
            scheduler.submit("trainer")
        )
    return False


def _queue_behind_solvers(scheduler: Scheduler, job: str) -> bool:
    with contextlib.suppress(SchedulerError):
        others = [other for other in scheduler.poll() if other.alive and other.id != job]
        solvers = [other.id for other in others if other.role == "solvers"]
        if idle := [other.id for other in others if other.role != "solvers"]:
            scheduler.cancel(idle)  # First, to make room under a site's cap.
        return bool(solvers and scheduler.submit("trainer", after=solvers[0]))
    return False


def _await_trainer(directory: CampaignDirectory, heartbeat: float) -> None:
    """Wait for the trainer's last status, for as long as it shows signs of life."""
    pulse, since = None, time.monotonic()
    while not directory.status().ended and time.monotonic() - since < heartbeat:
        time.sleep(0.1)
        if (latest := directory.last_pulse()) != pulse:
            pulse, since = latest, time.monotonic()
