"""Slurm's commands, each with a deadline, and what its answers mean. Never `sacct`."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable, Sequence

from msgspec import Struct

from ogas_hpc.schedulers.job import SchedulerError
from ogas_hpc.schedulers.registry import Entry, Sighting, Submission
from ogas_hpc.store.files import tail

STARTED = "ogas: job started"
"""The first words of each run in a log."""
_COLUMNS = ("JobArrayID", "State", "StartTime", "TimeUsed", "RestartCnt", "tres-alloc", "Name")
_KILLED = re.compile(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT (.*)\*\*\*")
_CAUSES = {
    "TIME LIMIT": "timeout", "PREEMPTION": "preempted", "NODE FAILURE": "node_fail",
    "REQUEUE": "requeued",
}  # fmt: skip
_LOG_TAIL = 2**20


class Row(Struct, frozen=True):
    """A line of `squeue`."""

    id: str
    state: str
    started: str
    used: str
    restarts: str
    resources: str
    name: str


def call(command: Sequence[str], timeout: float) -> str:
    # The user's own filters, such as SQUEUE_PARTITION, would hide our jobs.
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    done = subprocess.run(
        [*within(timeout), *command],
        env={**variables, "SLURM_TIME_FORMAT": "%s"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        late = done.returncode in (-9, 137)
        silence = f"no answer in {timeout:g} s" if late else f"exit status {done.returncode}"
        cause = f"{command[0]} failed: {done.stderr.strip() or silence}"
        raise SchedulerError(cause, "check that Slurm answers on this machine, and try again")
    return done.stdout


def within(seconds: float) -> list[str]:
    """A prefix that ends a command in time, along with whatever a site's wrapper started."""
    return ["timeout", "--signal=KILL", f"{seconds:g}"]


def queue(submissions: Iterable[Submission], timeout: float) -> dict[str, list[Row]]:
    """All that Slurm remembers of the submitters' jobs, by name, in one call."""
    users = ",".join({str(submission.user) for submission in submissions})
    columns = ",".join(f"{column}:|" for column in _COLUMNS)
    command = ["squeue", "--noheader", "--all", "--array", "--states=all", f"--user={users}"]
    rows: dict[str, list[Row]] = {}
    for line in call([*command, f"--Format={columns}"], timeout).splitlines():
        if len(cells := line.split("|")) == len(_COLUMNS) + 1:
            row = Row(*(cell.strip() for cell in cells[:-1]))
            rows.setdefault(row.name, []).append(row)
    return rows


def terminate_steps(job: str, names: Sequence[str], timeout: float) -> set[str]:
    """Send SIGTERM to the tasks of a job's named steps. Return the names that have any."""
    command = ["squeue", "--noheader", f"--jobs={job}", "--steps", "--format=%j %i"]
    found = {}
    with contextlib.suppress(SchedulerError):
        pairs = (line.rpartition(" ") for line in call(command, timeout).splitlines())
        found = {name: id for name, _, id in pairs if name in names}
    for signal in ("CONT", "TERM") if found else ():
        with contextlib.suppress(SchedulerError):  # It may report an error and still deliver.
            call(["scancel", f"--signal={signal}", *found.values()], timeout)
    return set(found)


def listed(entry: Entry, row: Row) -> Sighting:
    """A job that `squeue` shows."""
    state = row.state.lower()
    amounts = dict(re.findall(r"\b(cpu|gres/gpu)=(\d+)", row.resources))
    cpus = int(amounts.get("cpu", entry.submission.cpus))
    gpus = int(amounts.get("gres/gpu", entry.submission.gpus))
    parts = reversed(re.findall(r"\d+", row.used))
    seconds = float(
        sum(int(n) * unit for n, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
    )
    # A waiting job's start is a forecast, and one cancelled while it waited is given a start.
    began = row.started.isdigit() and (seconds > 0 or state in ("running", "completed", "failed"))
    started = float(row.started) if began else None
    if row.restarts != "0":  # Slurm's clock starts again at a requeue.
        runs = entry.runs()
        seconds += runs.earlier if started and (runs.started or 0) >= started else runs.seconds
    return Sighting(entry.key, state, cpus, gpus, started, seconds)


def forgotten(entry: Entry) -> Sighting:
    """A job that has left `squeue`, by its own record and its log."""
    runs, killed = entry.runs(), why_killed(entry)
    if runs.started is None or killed == "requeued":
        return entry.sighting("cancelled", runs)  # Nothing else removes a job that waits.
    return entry.sighting(killed or ("completed" if runs.status == 0 else "failed"), runs)


def unlisted(entry: Entry) -> Sighting:
    """A job while `squeue` does not answer. In doubt, it lives."""
    runs = entry.runs()
    if runs.started is None or why_killed(entry) in ("requeued", "preempted", "node_fail"):
        return entry.sighting("pending", runs)
    return entry.sighting("running", runs) if runs.beating else forgotten(entry)


def why_killed(entry: Entry) -> str | None:
    """What Slurm wrote in the log when it ended the latest run, as a state."""
    latest = tail(entry.log, _LOG_TAIL).rpartition(STARTED)[2]
    if not (notice := _KILLED.search(latest)):
        return None
    return next((state for words, state in _CAUSES.items() if words in notice[1]), "cancelled")
