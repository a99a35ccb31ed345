"""Which solver and sampler jobs must exist. No I/O and no clock."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Role
from ogas_hpc.schedulers import Job
from ogas_hpc.schedulers.steps import Group

_RECONNECT_SECONDS = 5


@dataclass
class Changes:
    cancel: list[str] = field(default_factory=list)
    submit: dict[Group, int] = field(default_factory=dict)
    hopeless: Job | None = None
    """The last of too many jobs that failed in a row."""


class Fleet:
    def __init__(self, campaign: Campaign) -> None:
        self._cluster = campaign.cluster
        pools = {Group("solvers", name): pool for name, pool in campaign.pools.items()}
        self._full = {group: pool.tasks for group, pool in pools.items()}
        self._full[Group("sampler")] = int(campaign.sampler.adaptive)
        self._wanted = dict(self._full)
        self._at_once_in_a_task = {
            group: pool.workers_per_task * campaign.problem.batch for group, pool in pools.items()
        }
        self._links: Counter[str] = Counter()
        self._due: dict[str, float] = {}
        """When a running job that we do not hear from is written off."""
        self._settled: set[str] | None = None
        """Jobs that have ended or were written off."""
        self._failures: Counter[Group] = Counter()

    @property
    def next_due(self) -> float:
        return min(self._due.values(), default=math.inf)

    def size_for(self, simulations: int, pool: str = "") -> None:
        """Want no more solver tasks than these could keep busy."""
        group = Group("solvers", pool)
        enough = math.ceil(simulations / self._at_once_in_a_task[group])
        self._wanted[group] = min(self._full[group], enough)

    def joined(self, job: str) -> None:
        self._links[job] += 1
        self._due.pop(job, None)

    def left(self, job: str, now: float, *, warned: bool) -> None:
        self._links[job] -= 1
        if not self._links[job]:
            del self._links[job]
            if not warned:
                self._due[job] = now + min(self._cluster.heartbeat, _RECONNECT_SECONDS)

    def progressed(self, role: Role, pool: str = "") -> None:
        self._failures[Group(role, pool)] = 0

    def review(self, jobs: Sequence[Job], now: float) -> Changes:
        if self._settled is None:
            self._settled = {job.id for job in jobs if not job.alive}
        changes = Changes()
        for group, wanted in self._wanted.items():
            living, full = [], self._full[group]
            for job in jobs:
                if (job.role, job.pool) != group or job.id in self._settled:
                    continue
                if job.alive and not self._is_overdue(job, now):
                    living.append(job)
                    continue
                self._settled.add(job.id)
                changes.cancel += [job.id] * job.alive
                self._failures[group] += job.state != "completed"
                if wanted and self._failures[group] > self._cluster.max_restarts * full:
                    changes.hopeless = job
            living.sort(key=lambda job: (job.id not in self._links, job.state == "pending"))
            # Those that run out of work are told so, and end by themselves.
            surplus = [job.id for job in living[wanted:] if job.state == "pending"]
            surplus += [job.id for job in living[full:] if job.state != "pending"]
            self._settled.update(surplus)
            changes.cancel += surplus
            if len(living) < wanted:
                changes.submit[group] = wanted - len(living)
        for job_id in self._settled & self._due.keys():
            del self._due[job_id]
        return changes

    def _is_overdue(self, job: Job, now: float) -> bool:
        if job.state != "running" or job.id in self._links:
            self._due.pop(job.id, None)  # Queued or suspended, it cannot answer.
            return False
        return now >= self._due.setdefault(job.id, now + self._cluster.patience)
