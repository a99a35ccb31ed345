"""One interface to a campaign's jobs, wherever they run."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Role
from ogas_hpc.schedulers import local, slurm, steps
from ogas_hpc.schedulers.drafts import draft, draft_allocation
from ogas_hpc.schedulers.job import ENDED, Job, SchedulerError
from ogas_hpc.schedulers.registry import Dropped, Entry, Registry, Sighting, Submission
from ogas_hpc.schedulers.sbatch import Sbatch
from ogas_hpc.schedulers.scripts import Scripts

logger = logging.getLogger(__name__)

ENTRY = "ogas_hpc.roles"
_LOCAL_INTERVAL = 0.5
_NOTICE_DELAY = 3.0
"""Seconds by which Slurm's line in the log may follow its signal."""


class Scheduler:
    """Submits as the campaign says. Earlier jobs are followed wherever they were submitted."""

    def __init__(self, directory: Path, campaign: Campaign, entry: str) -> None:
        self._campaign, self._cluster = campaign, campaign.cluster
        self._timeout = campaign.cluster.command_timeout
        self._registry = Registry(directory)
        self._scripts = Scripts(directory, campaign, entry)
        self._sbatch = Sbatch(self._registry, self._scripts, self._timeout)
        self._draft = partial(draft, directory, campaign)
        self._failed_polls = 0

    @property
    def interval(self) -> float:
        """Seconds between polls, which grow while Slurm does not answer."""
        if self._cluster.scheduler != "slurm":
            return _LOCAL_INTERVAL
        return self._cluster.poll * (1 << min(self._failed_polls, 3))

    def submit(
        self, role: Role, count: int = 1, after: str | None = None, pool: str = ""
    ) -> list[str]:
        """Fewer than `count` at a site's cap. `after` holds them until that job has started."""
        new = partial(self._draft, role, pool=pool)
        if self._cluster.scheduler != "slurm":
            return [self._start_locally(new()) for _ in range(count)]
        if self._cluster.single_allocation:
            return self._add_steps([new() for _ in range(count)])
        return self._sbatch.submit(new, count, after)

    def submit_standby(self, trainer_id: str) -> str | None:
        """A trainer that starts only if that one ends badly."""
        standby = partial(self._draft, "trainer", trainer_id)
        if self._cluster.scheduler != "slurm":
            return None
        if self._cluster.single_allocation:
            return self._add_steps([standby()])[0]
        return self._sbatch.submit_array(standby)[0]

    def poll(self) -> list[Job]:
        """Every job that the campaign ever had, oldest first, from at most one `squeue`."""
        return [
            entry.job(seen) for entry, seen in self._look() if not entry.submission.is_allocation
        ]

    def cancel(self, ids: Iterable[str]) -> None:
        """Like `scancel`, returns at once: tasks get SIGTERM, and SIGKILL if they linger."""
        entries = self._entries()
        chosen = [entries[id] for id in ids if id in entries and not entries[id].final]
        with contextlib.suppress(SchedulerError):  # A full disk is a reason to cancel.
            self._registry.write(*(Dropped(entry.key) for entry in chosen))
        if any(entry.submission.kind == "step" for entry in chosen):
            chosen += self._idle_allocations()  # The keeper sees to those that run.
        for entry in chosen:
            if entry.submission.kind == "local":
                local.cancel(entry)
        self._scancel([entry.id for entry in chosen if entry.submission.kind == "slurm"])

    def requeue(self, id: str) -> bool:
        entry = self._entries().get(id)
        if entry and entry.submission.kind == "step" and entry.submission.role == "trainer":
            entry = self._holder(entry)
        if not entry or entry.submission.kind != "slurm":
            return False
        try:
            slurm.call(["scontrol", "requeue", entry.id], self._timeout)
        except SchedulerError as error:
            logger.warning("Job %s cannot be requeued: %s", id, error.cause)
            return False
        return True

    def was_cancelled(self, id: str) -> bool:
        """Whether a person cancelled it, as opposed to Slurm or `cancel`."""
        entry = self._entries().get(id)
        if entry and entry.submission.kind == "step" and not entry.dropped:
            entry = self._holder(entry)
        if not entry or entry.dropped:
            return False
        if entry.submission.kind == "local":
            return entry.runs().stopped
        state = next(seen.state for each, seen in self._look() if each.key == entry.key)
        if state in ENDED or not (state == "completing" or self._failed_polls):
            return state == "cancelled"
        # squeue calls every ending job "completing", but the log says why it ends.
        deadline = time.monotonic() + _NOTICE_DELAY
        while not (cause := slurm.why_killed(entry)) and time.monotonic() < deadline:
            time.sleep(0.1)
        return cause == "cancelled"

    def _look(self) -> list[tuple[Entry, Sighting]]:
        submissions, entries = self._registry.read()
        queue = self._queue(submissions, entries)
        if queue and self._reconcile(submissions, queue):
            known = {each.name for each in submissions if each.ids} | queue.keys()
            entries = [e for e in self._registry.read()[1] if e.submission.name in known]
        rows = {f"{name}.{row.id}": row for name, rows in (queue or {}).items() for row in rows}
        looks: list[tuple[Entry, Sighting]] = []
        allocations: dict[str, Sighting] = {}
        for entry in sorted(entries, key=lambda entry: not entry.submission.is_allocation):
            if entry.key in rows and not (entry.final and rows[entry.key].state.lower() in ENDED):
                seen = slurm.listed(entry, rows[entry.key])
            elif entry.final:
                seen = entry.final
            elif entry.submission.kind == "local":
                seen = local.look(entry)
            elif entry.submission.kind == "step":
                seen = steps.look(entry, allocations[entry.submission.allocation])
            else:
                seen = slurm.unlisted(entry) if queue is None else slurm.forgotten(entry)
            allocations[entry.submission.name] = seen
            looks.append((entry, seen))
        if queue is not None:  # Guesses are not kept.
            with contextlib.suppress(SchedulerError):  # The directory may be someone else's.
                self._registry.write(*(s for e, s in looks if s.state in ENDED and not e.final))
        return looks

    def _queue(
        self, submissions: list[Submission], entries: list[Entry]
    ) -> dict[str, list[slurm.Row]] | None:
        """None if Slurm does not answer. It is not asked about a campaign that is long over."""
        on_slurm = [each for each in submissions if each.kind == "slurm"]
        recently = time.time() - 3600  # A job that we gave up on may still turn up.
        unsettled = any(s.ids is None or (not s.ids and s.time > recently) for s in on_slurm)
        if not unsettled and all(e.final for e in entries if e.submission.kind == "slurm"):
            return {}
        try:
            queue = slurm.queue(on_slurm, self._timeout)
        except SchedulerError as error:
            if not self._failed_polls:
                logger.warning("Job states come from the jobs' own records: %s", error.cause)
            self._failed_polls += 1
            return None
        self._failed_polls = 0
        return queue

    def _reconcile(self, submissions: list[Submission], queue: dict[str, list[slurm.Row]]) -> bool:
        """Adopt jobs whose submitter never heard of them, and cancel those that it gave up."""
        found = [
            replace(each, ids=tuple(row.id for row in queue[each.name]))
            for each in submissions
            if each.ids is None and each.name in queue
        ]
        late = [row for each in submissions if each.ids == () for row in queue.get(each.name, [])]
        with contextlib.suppress(SchedulerError):
            self._registry.write(*found)
            self._scancel([row.id for row in late if row.state.lower() not in ENDED])
        return bool(found)

    def _entries(self) -> dict[str, Entry]:
        """By id. Where one was used twice, the later job has it."""
        return {entry.id: entry for entry in self._registry.read()[1]}

    def _scancel(self, ids: list[str]) -> None:
        if ids:
            slurm.call(["scancel", "--quiet", *ids], self._timeout)

    def _start_locally(self, submission: Submission) -> str:
        script = self._scripts.body(submission)
        return local.submit(self._registry, submission, script, self._cluster.grace)

    def _add_steps(self, drafts: list[Submission]) -> list[str]:
        allocation = self._open_allocation()
        job = allocation.id if allocation.submission.kind == "slurm" else os.environ["SLURM_JOB_ID"]
        ids = [f"{job}-{each.name.rpartition('-')[2]}" for each in drafts]
        name = allocation.submission.name
        self._registry.write(*(
            replace(each, ids=(id,), allocation=name, script=self._scripts.body(each))
            for each, id in zip(drafts, ids, strict=True)
        ))  # fmt: skip
        return ids

    def _open_allocation(self) -> Entry:
        """The one that we are in, or that lives, or else a new one."""
        entries = self._entries()
        own = entries.get(os.environ.get("OGAS_JOB", ""))
        if own and own.submission.kind == "step":
            return self._holder(own)
        for entry, seen in self._look():
            if entry.submission.is_allocation and seen.state not in {*ENDED, "completing"}:
                return entry
        new = partial(draft_allocation, self._registry.directory, self._campaign)
        local_one = (submission := new()).kind == "local"
        id = self._start_locally(submission) if local_one else self._sbatch.submit_array(new)[0]
        return self._entries()[id]

    def _holder(self, step: Entry) -> Entry:
        name = step.submission.allocation
        return next(entry for entry in self._registry.read()[1] if entry.submission.name == name)

    def _idle_allocations(self) -> list[Entry]:
        """Those that wait in the queue with no step left to run."""
        looks = self._look()
        wanted = {entry.submission.allocation for entry, seen in looks if seen.state not in ENDED}
        idle = [
            entry
            for entry, seen in looks
            if entry.submission.is_allocation
            and seen.state == "pending"
            and entry.submission.name not in wanted
        ]
        self._registry.write(*(Dropped(entry.key) for entry in idle))
        return idle


def open_scheduler(directory: Path, campaign: Campaign, entry: str = ENTRY) -> Scheduler:
    """Each task that it submits exits with `import_module(entry).run(role, directory)`."""
    return Scheduler(directory.absolute(), campaign, entry)
