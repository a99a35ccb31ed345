"""Jobs as the rest of the product sees them."""

import os
from pathlib import Path

from msgspec import Struct

from ogas_hpc.domain import CampaignError, Role

# Any other state, such as "suspended" or one that a later Slurm adds, counts as alive.
ENDED = frozenset({
    "boot_fail", "cancelled", "completed", "deadline", "failed", "node_fail", "out_of_memory",
    "preempted", "revoked", "timeout",
})  # fmt: skip


class SchedulerError(CampaignError):
    """The scheduler refused, or did not answer."""


class Job(Struct, frozen=True):
    """A job, an array task, or a step of a single allocation."""

    role: Role
    id: str
    state: str
    log: Path
    cpus: int
    gpus: int
    started: float | None
    """When its latest run began. None while it waits."""
    seconds: float
    """Time that it has run, over all requeues."""
    pool: str = ""
    """A solver task's: the level whose own resources it has, if any."""

    @property
    def alive(self) -> bool:
        return self.state not in ENDED


class Task(Struct, frozen=True):
    """A job's process on one node."""

    id: str
    node: int
    nodes: int
    standby_of: str | None
    pool: str = ""


def current_task() -> Task:
    return Task(
        id=os.environ["OGAS_JOB"],
        node=int(os.environ.get("OGAS_NODE") or os.environ["SLURM_PROCID"]),
        nodes=int(os.environ["OGAS_NODES"]),
        standby_of=os.environ["OGAS_STANDBY_OF"] or None,
        pool=current_pool(),
    )


def current_pool() -> str:
    return os.environ.get("OGAS_POOL", "")
