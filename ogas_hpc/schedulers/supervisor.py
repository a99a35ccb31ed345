"""A local job: the process whose pid is its id, and which does for its tasks what Slurm would.

It is run by its path and imports nothing of ours, so that it starts at once and stays small.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

_PR_SET_PDEATHSIG = 1
_SIGNALS = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGUSR2}


def processes(name: str) -> set[psutil.Process]:
    """All that the job's tasks have started, even if it left their session or lost its parent."""
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("OGAS_MARK") == name:
                found |= {process, *process.children(recursive=True)}
    return found


def _sweep(name: str) -> None:
    for _ in range(100):  # They may fork meanwhile.
        if not (left := processes(name)):
            return
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)


def _sweep_after_sigkill(name: str) -> int:
    """Fork a process that waits for this one's end."""
    reading, writing = os.pipe()
    if pid := os.fork():
        return pid
    os.close(writing)
    os.read(reading, 1)
    _sweep(name)
    os._exit(0)


def _as_task() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def note(runs: Path, words: str) -> None:
    with contextlib.suppress(OSError), runs.open("a") as file:  # A full disk must not end the job.
        print(time.time(), words, file=file)


def _supervise(name: str, runs: Path, nodes: int, grace: float, beat: float) -> int:
    script = os.environ.pop("OGAS_SCRIPT")
    job = {**os.environ, "OGAS_JOB": str(os.getpid()), "OGAS_MARK": name}
    tasks = [
        subprocess.Popen(
            ["bash", "-c", script], env={**job, "OGAS_NODE": str(node)}, preexec_fn=_as_task
        )
        for node in range(nodes)
    ]
    deadline = None
    while True:
        codes = [task.poll() for task in tasks]
        failure = next((code if code > 0 else 128 - code for code in codes if code), 0)
        # Once told to stop, a task that ends badly does not cut short another's checkpoint.
        if None not in codes or (failure and deadline is None):
            return failure
        if deadline and time.monotonic() >= deadline:
            return 128 + signal.SIGKILL
        wait = beat if deadline is None else max(deadline - time.monotonic(), 0)
        received = signal.sigtimedwait(_SIGNALS, wait)
        if received is None:
            note(runs, "alive")
        elif received.si_signo == signal.SIGUSR2:
            for task in tasks:
                task.send_signal(signal.SIGUSR2)
        elif received.si_signo in (signal.SIGINT, signal.SIGTERM):
            note(runs, "stop")
            deadline = deadline or time.monotonic() + grace
            for task in tasks:
                task.terminate()
            for process in processes(name):
                with contextlib.suppress(psutil.Error):
                    process.resume()


def main(name: str, jobs: str, log_stem: str, nodes: str, grace: str, beat: str) -> None:
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)  # The submitter may have ignored some.
    signal.pthread_sigmask(signal.SIG_SETMASK, _SIGNALS)
    # Forking makes the job nobody's descendant, so that it outlives whatever submitted it.
    ready, detached = os.pipe()
    if pid := os.fork():
        os.close(detached)
        if os.read(ready, 1):
            print(pid)
        return
    os.setsid()
    runs = Path(jobs, f"{name}.{os.getpid()}.runs")
    log = os.open(f"{log_stem}{os.getpid()}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    note(runs, "start 0")
    os.write(detached, b".")
    sweeper = _sweep_after_sigkill(name)
    status = _supervise(name, runs, int(nodes), float(grace), float(beat))
    _sweep(name)
    os.kill(sweeper, signal.SIGKILL)
    os.waitpid(sweeper, 0)
    note(runs, f"end {status}")
    sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
