"""The doctor's side on the login node: submit the jobs, gather what they find, leave nothing."""

import contextlib
import itertools
import math
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ogas_hpc.config import Campaign
from ogas_hpc.config.fidelity import FidelitySettings, LevelSettings
from ogas_hpc.config.layers import merge
from ogas_hpc.config.levels import at_level
from ogas_hpc.coordinator.endings import cancel, conclude
from ogas_hpc.coordinator.overview import log_tail
from ogas_hpc.doctor import checks
from ogas_hpc.doctor.findings import Finding, Sheet, sheets
from ogas_hpc.domain import CampaignError, Role
from ogas_hpc.schedulers import Job, launch, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory

_LOOK, _LONGEST_POLL = 0.2, 10
_MARGIN = 120
"""Seconds that keep the warning of the time limit, which may come early, past the time-out."""


def examine(
    campaign: Campaign, folder: Path, timeout: float, stop: Callable[[], bool] = lambda: False
) -> list[Finding]:
    """Run the checks in a passing directory under `folder`, until they end or `stop()`."""
    patient = _with(campaign, {"patience": timeout})
    with _passing_directory(folder.absolute(), patient) as directory:
        launch(directory.path, _shrunk(patient, timeout), checks.__name__)
        deadline = time.monotonic() + timeout
        jobs = _follow(directory, lambda: stop() or time.monotonic() > deadline)
        tasks = sheets(directory.path, campaign)
        return [finding for sheet in tasks for finding in _settle(sheet, jobs[sheet.role])]


def _with(campaign: Campaign, cluster: dict[str, object]) -> Campaign:
    return Campaign.model_validate(merge(campaign.model_dump(), {"cluster": cluster}))


def _shrunk(campaign: Campaign, timeout: float) -> Campaign:
    """The same jobs, but short, and with one task of solvers: the finest level's."""
    pool = campaign.fidelity.pool_of_level[-1]
    campaign = at_level(campaign, -1).model_copy(update={"fidelity": FidelitySettings()})
    cluster, solvers = campaign.cluster, campaign.cluster.solvers
    short = timeout + cluster.grace + _MARGIN
    roles: tuple[Role, ...] = ("trainer", "sampler", "solvers")
    times = {
        str(role): {"time": min(cluster.resources(role).time or short, short)} for role in roles
    }
    one_task = {"workers": min(solvers.workers, solvers.workers_per_task)}
    shrunk = _with(campaign, merge(times, {"solvers": one_task}))
    levels = {pool: LevelSettings(resources=shrunk.cluster.solvers)} if pool else {}
    return shrunk.model_copy(update={"fidelity": FidelitySettings.model_construct(levels=levels)})


@contextlib.contextmanager
def _passing_directory(folder: Path, campaign: Campaign) -> Iterator[CampaignDirectory]:
    new = [*itertools.takewhile(lambda path: not path.exists(), [folder, *folder.parents])]
    folder.mkdir(parents=True, exist_ok=True)
    path, directory = Path(tempfile.mkdtemp(prefix="doctor-", dir=folder)), None
    try:
        yield (directory := CampaignDirectory.create(path, campaign, Path(campaign.file)))
    finally:
        if directory:
            _end_jobs(directory)
        shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):  # A campaign may have moved in meanwhile.
            for made in new:
                made.rmdir()


def _end_jobs(directory: CampaignDirectory) -> None:
    conclude(directory, "cancelled", "the doctor's checks are over")
    cancel(directory)
    jobs = open_scheduler(directory.path, directory.campaign).poll()
    if left := [job.id for job in jobs if job.alive and job.state != "completing"]:
        cause = f"these jobs were told to end, and have not yet: {' '.join(left)}"
        fix = "run ogas cancel on this directory, then delete it"
        raise CampaignError(cause, fix, file=directory.path)


def _follow(directory: CampaignDirectory, stop: Callable[[], bool]) -> dict[Role, Job]:
    """Wait until each task has made its checks, or its job has ended."""
    scheduler = open_scheduler(directory.path, directory.campaign)
    tasks = sheets(directory.path, directory.campaign)
    jobs: dict[Role, Job] = {}
    ended: set[Role] = set()
    polled = -math.inf
    while True:
        stopping = stop()
        if stopping or time.monotonic() - polled > min(scheduler.interval, _LONGEST_POLL):
            # One poll late, since a job's last file may be slow to appear here.
            ended = {role for role, job in jobs.items() if not job.alive}
            jobs = {job.role: job for job in reversed(scheduler.poll())}  # Not the standby.
            polled = time.monotonic()
            if not jobs["trainer"].alive:
                directory.cancel_request.touch()  # The others stop waiting for it.
        if stopping or not any(task.role not in ended and task.awaits() for task in tasks):
            return jobs
        time.sleep(_LOOK)


def _settle(sheet: Sheet, job: Job) -> Iterator[Finding]:
    """A task's findings. The first check that it left undone is the one that stopped it."""
    if not (findings := sheet.read()):
        yield _why_silent(sheet, job)
    undone = [finding.check for finding in findings if finding.outcome == "waiting"]
    for finding in findings:
        if (finding.check, finding.outcome) == ("simulation", "failed"):
            yield replace(finding, detail=finding.detail + _last_words(job))
        elif finding.check not in undone:
            yield finding
    for check in undone[:1]:
        if job.alive:
            fix = "if it is only slow, raise --timeout"
            yield sheet.finding(check, "failed", "it had not ended by the time-out", fix)
        else:
            cause = f"the job ended here ({job.state}){_last_words(job)}"
            yield sheet.finding(check, "failed", cause)
    yield from (sheet.finding(check, "skipped", "it was not reached") for check in undone[1:])


def _why_silent(sheet: Sheet, job: Job) -> Finding:
    log = job.log.read_text(errors="replace") if job.log.exists() else None
    if job.state == "pending":
        fix = "raise --timeout, or try a quicker queue with --set cluster.qos=NAME"
        return sheet.finding("start", "failed", "it still waited in the queue at the time-out", fix)
    if job.state == "cancelled" and log is None:
        return sheet.finding("start", "failed", "it was cancelled in the queue", "try again")
    if log is None or checks.STARTED in log:
        cause = f"nothing that the job wrote has appeared here{_last_words(job)}"
        return sheet.finding("directory", "failed", cause)
    cause = "it had not started by the time-out" if job.alive else "it could not start"
    fix = f"check modules, setup, container, python and srun in [cluster] and [cluster.{job.role}]"
    fix += "; that Python needs ogas-hpc, and must be visible from the compute nodes"
    return sheet.finding("start", "failed", cause + _last_words(job), fix)


def _last_words(job: Job) -> str:
    """The end of the log, without its name: it is about to be deleted."""
    lines = log_tail(job.log).splitlines()[1:]
    return "".join(f"\n| {line}" for line in lines if line != checks.STARTED)
