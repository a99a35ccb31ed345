"""Whether the trainer's nodes allow as many open files and threads as the workers will take."""

import resource

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError

_SPARE = 128
"""For what does not grow with the workers: logs, checkpoints, and the processes themselves."""


def check_capacity(campaign: Campaign) -> None:
    """Run on a trainer's node, since a login node has other limits. Soft ones get raised."""
    cluster = campaign.cluster
    workers, trainer = campaign.workers, cluster.trainer
    senders = -(-workers // trainer.nodes)
    links = workers + trainer.nodes * (2 + trainer.local_ranks)
    # A sender has a thread and two sockets in a buffer service, and a third for its MPI gateway.
    sockets = senders * (2 if cluster.transport == "socket" else 3)
    for what, limit, flag, needed in (
        ("open files", resource.RLIMIT_NOFILE, "n", max(links, sockets) + _SPARE),
        ("threads", resource.RLIMIT_NPROC, "u", senders + _SPARE),
    ):
        if 0 <= (most := resource.getrlimit(limit)[1]) < needed:
            raise CampaignError(
                f"{workers:,} workers take {needed:,} {what} on the trainer's node,"
                f" whose hard limit (ulimit -H{flag}) is {most:,}",
                "resume with fewer workers or more trainer nodes, or ask the site to raise it",
                key="cluster.solvers.workers",
            )
