"""The process that runs a single allocation: it starts and ends the steps that the registry lists.

A step cannot start another itself, since the new one's `srun` would die with it.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from ogas_hpc.schedulers import slurm, steps
from ogas_hpc.schedulers.job import SchedulerError
from ogas_hpc.schedulers.registry import BEAT, Entry, Registry
from ogas_hpc.schedulers.supervisor import note

_TICK = 1.0
_TIMEOUT = 60
_FIRST_STEP = 600
"""Seconds to wait for it: the allocation may start before its submitter has listed any."""
_NOT_FOR_STEPS = (
    "OGAS_NODE", "SLURM_CPUS_PER_", "SLURM_CPU_BIND", "SLURM_GPUS", "SLURM_MEM_PER_",
    "SLURM_NTASKS_PER_", "SLURM_TRES_PER_",
)  # fmt: skip


@dataclass
class Step:
    entry: Entry
    srun: subprocess.Popen[bytes]
    node: int
    deadline: float | None = None


class Keeper:
    def __init__(self, directory: Path, name: str, nodes: int, grace: float) -> None:
        self._registry, self._name = Registry(directory), name
        self._nodes, self._grace = nodes, grace
        self._job = os.environ["SLURM_JOB_ID"]
        self._is_batch = "OGAS_MARK" not in os.environ  # Or a local job, inside salloc.
        self._running: dict[str, Step] = {}
        self._ended: dict[str, int] = {}
        self._status = 0
        self._terminated = False

    def run(self) -> int:
        signal.signal(signal.SIGUSR2, self._warn_trainer)
        signal.signal(signal.SIGTERM, self._terminate)
        if not self._is_batch:
            threading.Thread(target=self._watch_the_clock, daemon=True).start()
        self._recall()
        began = beat = time.monotonic()
        while not self._terminated:
            # Ends are noted a tick late, so that one caused by a requeue is known for what it is.
            gone = [step for step in self._running.values() if step.srun.poll() is not None]
            time.sleep(_TICK)
            if self._terminated:
                break
            for step in gone:
                self._end(step)
            if not self._follow(self._steps()) and (
                self._ended or time.monotonic() > began + _FIRST_STEP
            ):
                break
            if time.monotonic() > beat + BEAT:
                beat = time.monotonic()
                for step in self._running.values():
                    note(step.entry.runs_file, "alive")
        self._wind_up()
        return self._status

    def _recall(self) -> None:
        """After a requeue, the steps that it cut short start again under the same ids."""
        runs = [(entry, entry.runs()) for entry in self._steps()]
        self._ended = {entry.id: run.status for entry, run in runs if run.status is not None}
        # So does the trainer that asked for it, even if it left before Slurm's signal came.
        trainers = [e.id for e, run in runs if e.submission.role == "trainer" and run.started]
        if trainers:
            self._ended.pop(trainers[-1], None)

    def _steps(self) -> list[Entry]:
        return [e for e in self._registry.read()[1] if e.submission.allocation == self._name]

    def _follow(self, entries: list[Entry]) -> bool:
        """Do what the registry asks. False when nothing is left to keep the allocation for."""
        for entry in entries:
            awaited = entry.submission.standby_of
            if entry.id in self._running or entry.id in self._ended:
                continue
            if entry.dropped or self._ended.get(awaited) == 0:
                note(entry.runs_file, "stop")
                note(entry.runs_file, "end 0")
                self._ended[entry.id] = 0
            elif not awaited or awaited in self._ended:
                self._start(entry)
        self._stop([self._running[e.id] for e in entries if e.dropped and e.id in self._running])
        trainers = [entry for entry in entries if entry.submission.role == "trainer"]
        return any(entry.id not in self._ended for entry in trainers or entries)

    def _start(self, entry: Entry) -> None:
        loads = [(0, 0)] * self._nodes
        for step in self._running.values():
            asked = step.entry.submission
            load = asked.cpus // asked.nodes, asked.gpus // asked.nodes
            steps.occupy(loads, step.node, asked.nodes, load)
        node = steps.place(loads, entry.submission.role, entry.submission.gpus)
        # What the allocation was asked for would otherwise become each step's default.
        variables = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_FOR_STEPS)}
        steps.number_file(entry.directory, entry.id).unlink(missing_ok=True)  # A requeue's.
        note(entry.runs_file, "start 0")
        with entry.log.open("ab") as log:
            srun = subprocess.Popen(
                ["bash", "-c", entry.submission.script],
                env={**variables, "OGAS_JOB": entry.id, "OGAS_FIRST_NODE": str(node)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._running[entry.id] = Step(entry, srun, node)

    def _end(self, step: Step) -> None:
        code = step.srun.returncode or (-signal.SIGTERM if step.deadline else 0)
        status = self._ended[step.entry.id] = code if code >= 0 else 128 - code
        note(step.entry.runs_file, f"end {status}")
        del self._running[step.entry.id]
        if step.entry.submission.role == "trainer":
            self._status = status

    def _stop(self, chosen: list[Step]) -> None:
        """SIGTERM to the tasks and, after the grace, to `srun`, which makes it SIGKILL."""
        if fresh := [step for step in chosen if step.deadline is None]:
            names = [step.entry.submission.name for step in fresh]
            told = slurm.terminate_steps(self._job, names, _TIMEOUT)
            for step, name in zip(fresh, names, strict=True):
                note(step.entry.runs_file, "stop")
                step.deadline = time.monotonic() + (self._grace if name in told else 0)
        for step in chosen:
            if step.deadline and time.monotonic() >= step.deadline:
                step.srun.terminate()
                step.srun.send_signal(signal.SIGCONT)

    def _wind_up(self) -> None:
        # Slurm itself signals the steps of a batch job that it ends or requeues.
        by_slurm = self._terminated and self._is_batch
        while self._running:
            if not by_slurm:
                self._stop(list(self._running.values()))
            time.sleep(_TICK / 5)
            for step in list(self._running.values()):
                if step.srun.poll() is not None and by_slurm:
                    note(self._running.pop(step.entry.id).entry.runs_file, "alive")
                elif step.srun.returncode is not None:
                    self._end(step)

    def _watch_the_clock(self) -> None:
        """Nobody asked the user's own allocation for a warning."""
        with contextlib.suppress(SchedulerError, ValueError):
            command = ["squeue", "--noheader", f"--jobs={self._job}", "--format=%e"]
            left = float(slurm.call(command, _TIMEOUT)) - time.time()
            time.sleep(max(left - self._grace, left / 2, 0))
            os.kill(os.getpid(), signal.SIGUSR2)

    def _warn_trainer(self, *_: object) -> None:
        for step in self._running.values():
            if step.entry.submission.role == "trainer":
                step.srun.send_signal(signal.SIGUSR2)

    def _terminate(self, *_: object) -> None:
        self._terminated = True


if __name__ == "__main__":
    directory, name, nodes, grace = sys.argv[1:]
    sys.exit(Keeper(Path(directory), name, int(nodes), float(grace)).run())
