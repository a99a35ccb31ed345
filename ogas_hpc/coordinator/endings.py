"""What becomes of the campaign and its jobs when an incarnation ends in good order."""

import contextlib
import logging
from dataclasses import dataclass
from typing import Literal

from ogas_hpc.coordinator.overview import conclude, dismiss, ensure_successor
from ogas_hpc.schedulers import Scheduler, SchedulerError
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


def _queue_behind_solvers(scheduler: Scheduler, job: str) -> bool:
    with contextlib.suppress(SchedulerError):
        others = [other for other in scheduler.poll() if other.alive and other.id != job]
        solvers = [other.id for other in others if other.role == "solvers"]
        if idle := [other.id for other in others if other.role != "solvers"]:
            scheduler.cancel(idle)  # First, to make room under a site's cap.
        return bool(solvers and scheduler.submit("trainer", after=solvers[0]))
    return False
