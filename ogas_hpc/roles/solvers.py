"""A task of a solver array: one or more workers, on cores of their own."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ogas_hpc.client.worker import SolverUnusable, Worker
from ogas_hpc.domain.messages import Fault, Hello, Leaving
from ogas_hpc.roles.contact import find_coordinator, requeue_if_warned
from ogas_hpc.roles.notices import Notices
from ogas_hpc.schedulers import current_task
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import LinkClosed

log = logging.getLogger(__name__)

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_GPUS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def run(directory: CampaignDirectory, notices: Notices) -> int:
    resources = directory.campaign.cluster.solvers
    count = resources.task_cpus // resources.cpus
    with ThreadPoolExecutor(count) as threads:
        statuses = list(threads.map(partial(_work, directory, notices), range(count)))
    requeue_if_warned(directory, notices)
    return max(statuses)


def _work(directory: CampaignDirectory, notices: Notices, slot: int) -> int:
    worker = Worker(directory, *worker_share(directory, slot))
    hello = Hello("worker", current_task().id, slot)
    try:
        while contact := find_coordinator(directory, hello, notices.given):
            link = contact[0]
            try:
                worker.serve(link, notices.given)
                if notices.latest:
                    link.send(Leaving(notices.latest))
                break
            except LinkClosed as error:
                log.warning("worker %d lost the coordinator: %s", slot, error)
            except SolverUnusable as error:
                link.send(Fault(str(error)))
                return 1
            finally:
                link.close()
    finally:
        worker.close()
    return 0


def worker_share(directory: CampaignDirectory, slot: int) -> tuple[set[int], dict[str, str]]:
    """One worker's cores, and the variables that keep its solver to them and to its GPUs."""
    resources = directory.campaign.cluster.solvers
    count, cpus = resources.task_cpus // resources.cpus, resources.cpus
    cores = sorted(os.sched_getaffinity(os.getpid()))
    environment = {name: str(cpus) for name in _THREADS if name not in os.environ}
    # Locally, tasks have no cores of their own to divide.
    if count > 1 and len(cores) >= count * cpus and directory.campaign.cluster.scheduler != "local":
        each = len(cores) // count
        cores = cores[slot * each : (slot + 1) * each]
    for name in _GPUS:
        if resources.gpus and (visible := os.environ.get(name)):
            gpus = visible.split(",")
            environment[name] = ",".join(gpus[slot % len(gpus) :: count])
    return set(cores), environment
