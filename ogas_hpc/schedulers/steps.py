"""A single allocation: how large it must be, where its steps go, and what state they are in."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ogas_hpc.config import Campaign
from ogas_hpc.config.cluster import Resources
from ogas_hpc.config.levels import in_pool
from ogas_hpc.domain import Role
from ogas_hpc.schedulers.job import ENDED, Job
from ogas_hpc.schedulers.registry import Entry, Sighting

Load = tuple[int, int]
"""Cores and GPUs on one node."""


class Group(NamedTuple):
    """Jobs that are all alike."""

    role: Role
    pool: str = ""

    def resources(self, campaign: Campaign) -> Resources:
        return in_pool(campaign, self.pool).cluster.resources(self.role)


def first_groups(campaign: Campaign) -> dict[Group, int]:
    """What a campaign starts with, in order. The solvers come last, to take what room is left."""
    counts = {Group("trainer"): 1, Group("sampler"): int(campaign.sampler.adaptive)}
    counts |= {Group("solvers", name): pool.tasks for name, pool in campaign.pools.items()}
    return {group: count for group, count in counts.items() if count}


def place(loads: Sequence[Load], role: Role, gpus: int) -> int:
    """The first node of a new step. The trainer has the first nodes; others take the emptiest."""
    if role == "trainer":
        return 0
    return min(range(len(loads)), key=lambda node: loads[node][::-1] if gpus else loads[node])


def occupy(loads: list[Load], first: int, nodes: int, load: Load) -> None:
    for node in range(first, first + nodes):
        loads[node] = loads[node][0] + load[0], loads[node][1] + load[1]


def allocation_size(campaign: Campaign, nodes: int) -> tuple[int, int, int]:
    """The cores, GPUs and bytes that each node needs."""
    loads, memory = [(0, 0)] * nodes, [0] * nodes
    for group, count in first_groups(campaign).items():
        asked = group.resources(campaign)
        for _ in range(count):
            first = place(loads, group.role, asked.gpus)
            occupy(loads, first, asked.job_nodes, (asked.task_cpus, asked.gpus))
            for node in range(first, first + asked.job_nodes):
                memory[node] += asked.memory or 0
    cpus, gpus = map(max, zip(*loads, strict=True))
    return cpus, gpus, max(memory)


def look(entry: Entry, allocation: Sighting) -> Sighting:
    """A step shares its allocation's fate, unless the keeper saw it end."""
    runs = entry.runs()
    if runs.status is not None:
        state = "cancelled" if runs.stopped else "failed" if runs.status else "completed"
    elif allocation.state in ENDED:
        state = "cancelled" if allocation.state == "completed" else allocation.state
    elif allocation.started and runs.started and runs.started >= allocation.started:
        state = allocation.state
    else:
        state = "cancelled" if entry.dropped and not allocation.started else "pending"
    seen = entry.sighting(state, runs)
    # The whole allocation is billed, busy or not, and it lasts as long as its trainers.
    billed = entry.submission.role == "trainer"
    seen_cpus, seen_gpus = (allocation.cpus, allocation.gpus) if billed else (0, 0)
    return Sighting(seen.key, state, seen_cpus, seen_gpus, seen.started, seen.seconds)


def number_file(directory: Path, id: str) -> Path:
    """Where a step says what Slurm has numbered it. We name steps before Slurm knows of them."""
    return directory / "jobs" / f"{id}.step"


def scancel_id(directory: Path, job: Job) -> str:
    """A step's id is JOB-NAME. To cancel the trainer is to cancel the campaign, and so its JOB."""
    allocation, _, name = job.id.partition("-")
    if not name or job.role == "trainer":
        return allocation
    with contextlib.suppress(FileNotFoundError):
        if number := number_file(directory, job.id).read_text():
            return f"{allocation}.{number}"
    return job.id
