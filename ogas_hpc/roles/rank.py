"""A DDP rank's process."""

import os
import socket
import sys
from datetime import timedelta
from pathlib import Path

from ogas_hpc.processes import follow_parent

if __name__ == "__main__":
    follow_parent()  # Before torch, which takes long to import.

import torch
import torch.distributed as dist
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from ogas_hpc.buffer import BatchReader
from ogas_hpc.config import Campaign
from ogas_hpc.domain import Address
from ogas_hpc.domain.messages import Begin, Hello, Rendezvous
from ogas_hpc.roles.contact import connect
from ogas_hpc.roles.reporting import last_words, start_logging
from ogas_hpc.schedulers import current_task
from ogas_hpc.store.checkpoints import Checkpoint
from ogas_hpc.store.directory import CALIBRATION, VALIDATION, CampaignDirectory
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.training.groups import GroupReader
from ogas_hpc.training.kriging import learner_for
from ogas_hpc.training.learner import pick_device
from ogas_hpc.training.loop import Loop
from ogas_hpc.transport import Link, listen_hosts
from ogas_hpc.transport.hosts import interface_of


def main(path: str, incarnation: str, local_rank: str, service: str) -> None:
    directory, task = CampaignDirectory(path), current_task()
    campaign = directory.campaign
    trainer = campaign.cluster.trainer
    rank = task.node * trainer.local_ranks + int(local_rank)
    start_logging(f"rank-{rank}")
    torch.set_num_threads(max(1, trainer.cpus // trainer.local_ranks))
    link = connect(directory, int(incarnation), Hello("rank", task.id, rank))
    with last_words(link):
        device = pick_device(campaign, int(local_rank))
        begin = _meet(campaign, link, rank, device)
        learner = learner_for(campaign, begin.problem, device)
        if begin.checkpoint:
            checkpoint = Checkpoint(Path(begin.checkpoint))
            learner.restore({name: checkpoint.read(name) for name in ("surrogate", "optimiser")})
        mesh = (begin.problem.mesh, campaign.mesh) if begin.problem.mesh else None
        split = trainer.ranks_per_mesh > 1
        seed = [campaign.seed, rank, learner.step]
        own = BatchReader(socket.socket(fileno=int(service)), mesh, seed)
        reader = GroupReader(own, learner.group, mesh[0]) if mesh and split else own
        held_out = (HeldOut(directory.held_out(name)) for name in (VALIDATION, CALIBRATION))
        Loop(campaign, learner, reader, link, *held_out).run()


def _meet(campaign: Campaign, link: Link, rank: int, device: torch.device) -> Begin:
    """Wait for the problem to be known, and join the other ranks."""
    cluster = campaign.cluster
    ranks = cluster.trainer.nodes * cluster.trainer.local_ranks
    bind, hosts = listen_hosts(cluster)
    listener = None
    if rank == 0 and ranks > 1:
        listener = socket.create_server((bind, 0))  # A free port, so that campaigns never collide.
        link.send(Rendezvous(Address(hosts, listener.getsockname()[1])))
    begin: Begin = link.receive()
    if begin.rendezvous:
        # Heartbeats find dead ranks. This limit only ends a collective that is stuck.
        timeout = timedelta(seconds=max(cluster.patience, 3600))
        host, port = begin.rendezvous.hosts[0], begin.rendezvous.port
        descriptor = listener.detach() if listener else None
        store = TCPStore(host, port, ranks, rank == 0, timeout, master_listen_fd=descriptor)
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface_of(hosts[0]))
        if cluster.interface or cluster.scheduler == "local":
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface_of(hosts[0]))
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=ranks, timeout=timeout)
    return begin


if __name__ == "__main__":
    main(*sys.argv[1:])
