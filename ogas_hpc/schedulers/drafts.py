"""From a campaign's settings to what a submission asks for."""

import os
import re
import secrets
from pathlib import Path

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Role
from ogas_hpc.schedulers import steps
from ogas_hpc.schedulers.job import SchedulerError
from ogas_hpc.schedulers.registry import Kind, Submission


def draft(
    directory: Path, campaign: Campaign, role: Role, standby_of: str = "", pool: str = ""
) -> Submission:
    cluster, asked = campaign.cluster, steps.Group(role, pool).resources(campaign)
    on_slurm: Kind = "step" if cluster.single_allocation else "slurm"
    return Submission(
        name=_name(directory, role),
        kind=on_slurm if cluster.scheduler == "slurm" else "local",
        role=role,
        pool=pool,
        nodes=asked.job_nodes,
        cpus=asked.job_nodes * asked.task_cpus,
        gpus=asked.job_nodes * asked.gpus,
        standby_of=standby_of,
    )


def draft_allocation(directory: Path, campaign: Campaign) -> Submission:
    """A job that holds all roles, with the trainer's account, partition and directives.

    Inside the user's own allocation, only its keeper is needed, as a local job.
    """
    cluster = campaign.cluster
    given = [] if "OGAS_JOB" in os.environ else _cores_of_allocation()
    nodes = len(given) or cluster.allocation_nodes or cluster.trainer.nodes
    needed = max(nodes, cluster.trainer.nodes)
    cpus, gpus, _ = steps.allocation_size(campaign, needed)
    if given and (nodes < needed or min(given) < cpus):
        raise SchedulerError(
            f"the campaign needs {needed} node(s) of {cpus} cores,"
            f" and this allocation has {nodes} of {min(given)}",
            f"use fewer workers, or salloc --nodes={needed} --cpus-per-task={cpus}",
            key="cluster.single_allocation",
        )
    return Submission(
        name=_name(directory, "all"),
        kind="local" if given else "slurm",
        role="trainer",
        nodes=nodes,
        cpus=sum(given) or nodes * cpus,
        gpus=nodes * gpus,
        is_allocation=True,
    )


def _cores_of_allocation() -> list[int]:
    """For each node, from text such as "72(x2),36"."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
    return [int(cores) for cores, repeats in groups for _ in range(int(repeats or 1))]


def _name(directory: Path, label: str) -> str:
    campaign = re.sub(r"[^A-Za-z0-9_]+", "_", directory.name)[:24]
    return f"{label}-{campaign}-{secrets.token_hex(4)}"
