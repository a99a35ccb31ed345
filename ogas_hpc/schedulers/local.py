"""Jobs on this machine."""

import contextlib
import socket
import sys
from pathlib import Path

import psutil
from msgspec.structs import replace

from ogas_hpc.schedulers import environment, supervisor
from ogas_hpc.schedulers.job import SchedulerError
from ogas_hpc.schedulers.registry import BEAT, Entry, Registry, Sighting, Submission, log_stem


def submit(registry: Registry, submission: Submission, script: str, grace: float) -> str:
    from ogas_hpc.schedulers.executors import submit_locally

    registry.write(submission)
    directory: Path = registry.directory
    tasks = 1 if submission.is_allocation else submission.nodes
    arguments = submission.name, directory / "jobs", log_stem(directory, submission), tasks
    command = [sys.executable, "-P", supervisor.__file__, *map(str, (*arguments, grace, BEAT))]
    answer = submit_locally(command, {**environment.of_user(), "OGAS_SCRIPT": script})
    if not answer.isdigit():
        cause = f"the {submission.role} job did not start: {answer}"
        raise SchedulerError(cause, "check the machine's free memory, disk and processes")
    registry.write(replace(submission, ids=(answer,)))
    return answer


def look(entry: Entry) -> Sighting:
    living = _process(entry) is not None
    runs = entry.runs()  # Read second: a job writes its end before it exits.
    if runs.status is None and (living if _is_here(entry) else runs.beating):
        return entry.sighting("running", runs)
    if runs.stopped:
        return entry.sighting("cancelled", runs)
    return entry.sighting("completed" if runs.status == 0 else "failed", runs)


def cancel(entry: Entry) -> None:
    if not _is_here(entry) and entry.runs().beating:
        host = entry.submission.host
        raise SchedulerError(f"job {entry.id} runs on {host}", f"cancel it from {host}")
    if process := _process(entry):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
            process.resume()


def _is_here(entry: Entry) -> bool:
    return entry.submission.host == socket.gethostname()


def _process(entry: Entry) -> psutil.Process | None:
    """The job's supervisor. A stranger that was given its pid lacks its name."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(int(entry.id))
        if entry.submission.name in process.cmdline():
            return process
    return None
