"""A node of the trainer job. When one of its processes dies, all start again, in this job."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable

from ogas_hpc.coordinator.crew import misnumbered
from ogas_hpc.coordinator.endings import Ending, carry_out, keep_standby
from ogas_hpc.coordinator.overview import cancellation, log_tail
from ogas_hpc.domain.messages import Fault, Hello, Leaving, Quit
from ogas_hpc.processes import Child, describe_exit
from ogas_hpc.roles.contact import find_coordinator
from ogas_hpc.roles.notices import Notices
from ogas_hpc.roles.reporting import fault_of
from ogas_hpc.schedulers import Scheduler, SchedulerError, Task, current_task, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import Link, LinkClosed

log = logging.getLogger(__name__)

_LOOK = 0.1
_STARTS_PER_FAILURE = 2
"""Orderly restarts without progress are allowed this many times as often as failures."""


def run(directory: CampaignDirectory, notices: Notices) -> int:
    task = current_task()
    if task.node:
        while not (notices.terminated() or directory.status().ended):
            status = _attend(directory, task, notices, notices.terminated)
            if status is not None:
                return status
        return int(not directory.status().ended)
    scheduler = open_scheduler(directory.path, directory.campaign)
    threading.Thread(target=_keep_pulse, args=[directory], daemon=True).start()
    try:
        outcome = _take_over(directory, scheduler, task)
        if outcome is None:
            outcome = _lead(directory, scheduler, task, notices)
    except OSError as error:
        fault = fault_of(error)
        outcome = Ending("failed", fault.cause) if fault.permanent else 1
    return (
        outcome if isinstance(outcome, int) else carry_out(outcome, directory, scheduler, task.id)
    )


def _take_over(
    directory: CampaignDirectory, scheduler: Scheduler, task: Task
) -> Ending | int | None:
    """Return None if this job may lead."""
    if directory.status().ended:
        return 0
    if not directory.claim_lead(f"{task.id}.{os.environ.get('SLURM_RESTART_COUNT', 0)}"):
        return Ending("failed", misnumbered("node 0").line)
    journal = directory.journal()
    with contextlib.suppress(SchedulerError):
        deadline = time.monotonic() + directory.campaign.cluster.grace
        while journal.open and journal.job not in (task.id, task.standby_of):
            living = any(job.id == journal.job and job.alive for job in scheduler.poll())
            if not living or time.monotonic() > deadline:
                break
            time.sleep(scheduler.interval)
    if reason := cancellation(directory, scheduler, task.standby_of):
        return Ending("cancelled", reason)
    with contextlib.suppress(SchedulerError):
        keep_standby(scheduler, scheduler.poll(), task.id)
    return None


def _lead(
    directory: CampaignDirectory, scheduler: Scheduler, task: Task, notices: Notices
) -> Ending | int:
    cluster = directory.campaign.cluster
    journal = directory.journal()
    while not notices.terminated():
        journal.begin(task.id)
        if journal.failures > cluster.max_restarts:
            reason = f"the trainer failed {journal.failures} times in a row: {journal.cause}"
            logs = [log_tail(job.log) for job in scheduler.poll() if job.id == task.id]
            return Ending("failed", reason, "".join(logs))
        if journal.starts > _STARTS_PER_FAILURE * (cluster.max_restarts + 1):
            reason = "no step or simulation ends within the trainer's life; raise its time limit"
            return Ending("interrupted", reason)
        journal.cause = "its job was killed"  # Unless a better cause is written.
        directory.write_journal(journal)
        status = _run_incarnation(directory, task, notices)
        if status is not None:
            return status
        if directory.status().ended:
            return int(directory.status().state == "failed")
        journal = directory.journal()
        if journal.job != task.id:
            return 0
        log.warning("the trainer starts again: %s", journal.cause)
    return 1


def _run_incarnation(directory: CampaignDirectory, task: Task, notices: Notices) -> int | None:
    heartbeat = directory.campaign.cluster.heartbeat
    coordinator = Child("ogas_hpc.roles.coordinator", directory.path)

    def gone() -> bool:
        return coordinator.exit_code is not None or coordinator.frozen(heartbeat)

    try:
        return _attend(directory, task, notices, lambda: notices.terminated() or gone())
    finally:
        code = coordinator.wait(1)
        journal = directory.journal()
        if code and journal.open and journal.job == task.id:
            journal.cause = f"the coordinator {describe_exit(code)}"
            directory.write_journal(journal)


def _attend(
    directory: CampaignDirectory, task: Task, notices: Notices, give_up: Callable[[], bool]
) -> int | None:
    """Run this node's processes for one incarnation. Return an exit status, or None to go on."""
    contact = find_coordinator(directory, Hello("node", task.id, task.node), give_up)
    if not contact:
        return None if give_up() or directory.status().ended else 1
    link, credentials = contact
    children = _start_children(directory, task, credentials.incarnation)
    try:
        return _supervise(link, children, notices, directory.campaign.cluster.heartbeat)
    except LinkClosed:
        return None
    finally:
        for child in children.values():
            child.kill()
        link.close()


def _start_children(directory: CampaignDirectory, task: Task, incarnation: int) -> dict[str, Child]:
    count = directory.campaign.cluster.trainer.local_ranks
    pairs = [socket.socketpair() for _ in range(count)]
    served = [ours.fileno() for ours, _ in pairs]
    common = (directory.path, incarnation)
    service = Child("ogas_hpc.roles.buffer_service", *common, *served, descriptors=served)
    children = {"the buffer service": service}
    for local, (ours, theirs) in enumerate(pairs):
        with ours, theirs:
            end = theirs.fileno()
            rank = Child("ogas_hpc.roles.rank", *common, local, end, descriptors=[end])
        children[f"rank {task.node * count + local}"] = rank
    return children


def _supervise(link: Link, children: dict[str, Child], notices: Notices, heartbeat: float) -> int:
    passed_on = None
    while True:
        if isinstance(command := link.receive(_LOOK), Quit):
            return command.code
        if notices.latest and notices.latest != passed_on:
            passed_on = notices.latest
            link.send(Leaving(passed_on))
        for name, child in children.items():
            if (code := child.exit_code) is not None:
                link.send(Fault(f"{name} {describe_exit(code)}"))
            elif child.frozen(heartbeat):
                link.send(Fault(f"{name} is frozen"))


def _keep_pulse(directory: CampaignDirectory) -> None:
    while True:
        with contextlib.suppress(OSError):
            directory.pulse.touch()
        time.sleep(directory.campaign.cluster.heartbeat / 4)
