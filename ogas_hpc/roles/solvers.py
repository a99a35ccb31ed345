"""A task of a solver array: one or more workers, on cores of their own."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from ogas_hpc.client.worker import SolverUnusable, Worker
from ogas_hpc.domain import Credentials
from ogas_hpc.domain.messages import Fault, Hello
from ogas_hpc.processes import lift_limits
from ogas_hpc.roles.contact import requeue_if_warned, serve_coordinators
from ogas_hpc.roles.notices import Notices
from ogas_hpc.schedulers import current_pool, current_task
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import Link

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_GPUS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_WORKERS_IN_USUAL_LIMITS = 64
"""More need over 1,024 open files. Limits are not lifted for fewer, since solvers inherit them."""


def run(directory: CampaignDirectory, notices: Notices) -> int:
    resources = directory.campaign.pools[current_pool()]
    count = resources.task_cpus // resources.cpus
    if count > _WORKERS_IN_USUAL_LIMITS:
        lift_limits()
    with ThreadPoolExecutor(count) as threads:
        statuses = list(threads.map(partial(_work, directory, notices), range(count)))
    requeue_if_warned(directory, notices)
    return max(statuses)


def _work(directory: CampaignDirectory, notices: Notices, slot: int) -> int:
    worker = Worker(directory, *worker_share(directory, slot))

    def serve(link: Link, _: Credentials) -> Fault | None:
        try:
            worker.serve(link, notices.given)
        except SolverUnusable as error:
            return Fault(str(error))
        return None

    with closing(worker):
        hello = Hello("worker", current_task().id, slot, current_pool())
        return serve_coordinators(directory, hello, notices, serve)


def worker_share(directory: CampaignDirectory, slot: int) -> tuple[set[int], dict[str, str]]:
    """One worker's cores, and the variables that keep its solver to them and to its GPUs."""
    resources = directory.campaign.pools[current_pool()]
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
