"""Finding the coordinator, and minding the trainer job while there is none."""

import contextlib
import logging
import time
from collections.abc import Callable

from ogas_hpc.coordinator.endings import dismiss, ensure_successor
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.domain import Credentials
from ogas_hpc.domain.messages import Command, Fault, Hello, Leaving
from ogas_hpc.roles.notices import Notices
from ogas_hpc.schedulers import Job, Scheduler, SchedulerError, current_task, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import Link, LinkClosed

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_LOOKERS = 1000
"""Beyond so many workers, pauses grow in proportion: each look reads the shared file system."""
_MISSED_HEARTBEATS = 3


def connect(directory: CampaignDirectory, incarnation: int, hello: Hello) -> Link:
    """Reach one incarnation's coordinator, or raise `LinkClosed`."""
    endpoint = directory.endpoint()
    if not endpoint or endpoint.incarnation != incarnation:
        raise LinkClosed(f"incarnation {incarnation} does not listen")
    heartbeat = directory.campaign.cluster.heartbeat
    link = Link.connect(endpoint.address, directory.credentials(incarnation), Command, heartbeat)
    link.send(hello)
    return link


def find_coordinator(
    directory: CampaignDirectory, hello: Hello, give_up: Callable[[], bool]
) -> tuple[Link, Credentials] | None:
    """Wait for a coordinator. Return None if the campaign is over, or patience is."""
    began, pause, tried = time.monotonic(), _FIRST_PAUSE, None
    cluster = directory.campaign.cluster
    scheduler = open_scheduler(directory.path, directory.campaign)
    crowding = max(1, directory.campaign.workers / _LOOKERS) if hello.kind == "worker" else 1
    while not (give_up() or directory.status().ended):
        if endpoint := directory.endpoint():
            try:
                link = connect(directory, endpoint.incarnation, hello)
                return link, directory.credentials(endpoint.incarnation)
            except LinkClosed as error:
                if endpoint != tried:
                    log.info("no answer yet from %s: %s", endpoint.address, error)
                tried = endpoint
        waited = time.monotonic() - began
        if waited > cluster.patience:
            log.warning("no trainer came within cluster.patience; this job frees its nodes")
            break
        if hello.kind != "node" and waited > 2:
            with contextlib.suppress(SchedulerError, OSError):
                if _trainer_is_gone(directory, scheduler):
                    break
        time.sleep(pause * crowding)
        pause = min(1.2 * pause, _LONGEST_PAUSE)
    return None


def serve_coordinators(
    directory: CampaignDirectory,
    hello: Hello,
    notices: Notices,
    serve: Callable[[Link, Credentials], Fault | None],
) -> int:
    """Call `serve` for each incarnation in turn, until it returns. Return an exit status."""
    while contact := find_coordinator(directory, hello, notices.given):
        link, credentials = contact
        try:
            if fault := serve(link, credentials):
                link.send(fault)
                return 1
            if notices.latest:
                link.send(Leaving(notices.latest))
            break
        except LinkClosed as error:
            log.warning("%s %d lost the coordinator: %s", hello.kind, hello.index, error)
        finally:
            link.close()
    return 0


def requeue_if_warned(directory: CampaignDirectory, notices: Notices) -> None:
    """Failing that, the coordinator submits a replacement."""
    if notices.latest == "time limit":
        open_scheduler(directory.path, directory.campaign).requeue(current_task().id)


def _trainer_is_gone(directory: CampaignDirectory, scheduler: Scheduler) -> bool:
    """Ask the scheduler, unless another waiting job just has. Replace a frozen trainer."""
    with contextlib.suppress(FileNotFoundError):
        if abs(time.time() - directory.watch.stat().st_mtime) < scheduler.interval:
            return False
    directory.watch.touch()
    status, jobs = overview(directory, scheduler)
    if status.ended:
        log.info("the campaign is over: %s", status.reason)
        dismiss(scheduler, current_task().id, jobs)
        return True
    for job in jobs:
        if job.role == "trainer" and job.state == "running" and _is_frozen(directory, job):
            log.warning("trainer job %s shows no sign of life, and is replaced", job.id)
            ensure_successor(scheduler, job.id)
            scheduler.cancel([job.id])
    return False


def _is_frozen(directory: CampaignDirectory, trainer: Job) -> bool:
    cluster = directory.campaign.cluster
    now = directory.watch.stat().st_mtime  # The file system's clock, which the pulse has too.
    started = trainer.started or now
    pulse = directory.last_pulse()
    if pulse < started:
        return now - started > cluster.patience
    if now - pulse <= _MISSED_HEARTBEATS * cluster.heartbeat:
        return False
    time.sleep(cluster.heartbeat / 2)  # It may only just have come out of suspension.
    return directory.last_pulse() == pulse
