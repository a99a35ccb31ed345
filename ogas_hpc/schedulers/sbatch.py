"""Submitting to a Slurm that may refuse, stall, or accept a job without saying so."""

import re
import time
from collections.abc import Callable

from msgspec.structs import replace

from ogas_hpc.schedulers import environment, slurm
from ogas_hpc.schedulers.job import SchedulerError
from ogas_hpc.schedulers.registry import Registry, Submission
from ogas_hpc.schedulers.scripts import Scripts

_TRIES = 3
_NO_ANSWER = (0, -9, 124, 137)
_TOO_MANY = re.compile(r"(Max|Grp)Submit|Invalid job array spec")
_UNSURE = re.compile(r"timed out|Unable to contact|temporarily un|Zero Bytes|Transport endpoint")


class Capped(SchedulerError):
    """The site takes no more jobs, or no array so long."""


class Sbatch:
    def __init__(self, registry: Registry, scripts: Scripts, timeout: float) -> None:
        self._registry, self._scripts, self._timeout = registry, scripts, timeout
        self._full = False

    def submit(self, draft: Callable[[], Submission], count: int, after: str | None) -> list[str]:
        """As many as the site takes. Its caps need no configuring: a refused array is halved."""
        ids: list[str] = []
        # Where the queue was full last time, start small: that spares Slurm a run of refusals.
        size, growth = (1, 2) if self._full else (count, 1)
        while size := min(size, count - len(ids)):
            try:
                ids += self.submit_array(draft, size, after)
                size *= growth
            except Capped:
                size, growth = size // 2, 1
        self._full = len(ids) < count
        return ids

    def submit_array(
        self, draft: Callable[[], Submission], count: int = 1, after: str | None = None
    ) -> list[str]:
        from ogas_hpc.schedulers.executors import Refused, submit_to_slurm

        for _ in range(_TRIES):
            # A new name for each try: a poll cancels whatever turns up under one that we gave up.
            submission = draft()
            options = self._scripts.options(submission, count, after)
            script = self._scripts.batch(submission, options)
            # Directives alone would lose to SBATCH_* variables in the user's shell.
            command = [*slurm.within(self._timeout), "sbatch", *options]
            self._registry.write(submission)
            ids: list[str] = []
            try:
                job = submit_to_slurm(command, script, environment.for_slurm())
                ids = [f"{job}_{index}" for index in range(count)] if count > 1 else [job]
            except Refused as refusal:
                said = refusal.output or f"no answer in {self._timeout:g} s"
                if refusal.status not in _NO_ANSWER and not _UNSURE.search(said):
                    self._registry.write(replace(submission, ids=()))
                    raise _refused(submission, options, said, refusal.status) from None
                ids = self._look_up(submission)
            self._registry.write(replace(submission, ids=tuple(ids)))
            if ids:
                return ids
        cause = f"sbatch failed {_TRIES} times: {said}"
        raise SchedulerError(
            cause, "try again when Slurm answers, or raise cluster.command_timeout"
        )

    def _look_up(self, submission: Submission) -> list[str]:
        time.sleep(self._timeout / 10)  # A busy controller may still be working on it.
        try:
            rows = slurm.queue([submission], self._timeout)
        except SchedulerError:
            self._registry.write(replace(submission, ids=()))
            raise
        return [row.id for row in rows.get(submission.name, [])]


def _refused(submission: Submission, options: list[str], said: str, status: int) -> SchedulerError:
    if status == 127:
        fix = 'submit from a login node, or set scheduler = "local"'
        return SchedulerError("this machine has no sbatch", fix, key="cluster.scheduler")
    cause = f"sbatch refused the {submission.role} job:\n{said}\nIt was given: {' '.join(options)}"
    if _TOO_MANY.search(said):
        return Capped(cause, "wait for other jobs to end, or set cluster.single_allocation = true")
    fix = "correct that setting; `directives = { NAME = false }` removes any option"
    own = submission.pool and f"fidelity.levels.{submission.pool}.resources"
    return SchedulerError(cause, fix, key=own or f"cluster.{submission.role}")
