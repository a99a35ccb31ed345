"""CPU time per training sample, from a solver's send to a ready batch, against Melissa's way.

A sample is an (input, target) pair, and there are two draws for each. Senders, buffer and rank are
processes on loopback, and the time is that of them all and of their children. Both sides have the
same memory, pace and batch array. A first round, not counted, fills the buffer until it evicts.
"""

import math
import multiprocessing
import os
import secrets
import socket
import statistics
import threading
from contextlib import closing
from dataclasses import dataclass
from itertools import repeat
from multiprocessing.connection import wait
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks import stream_baseline
from benchmarks.rows import Row
from benchmarks.stream_floor import floor
from ogas_hpc.buffer import BatchReader, Buffer, RankServer
from ogas_hpc.config import Campaign
from ogas_hpc.domain import TRAINING, Address, Assignment, Attempt, Credentials
from ogas_hpc.transport import FrameSender, FrameServer

SENDERS = 4
DRAWS = 2
ROUNDS = 3
PATIENCE = 300
# With no solver between frames, messages come in bursts, after which malloc would give their pages
# back. Faulting them in again would cost the baseline time that a real run may not spend.
_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": str(2**31), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_processes = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    batch: int
    """Also the samples in a simulation."""
    simulations: int
    """In a round."""
    memory: int

    @property
    def campaign(self) -> Campaign:
        return Campaign.model_validate(
            {
                "problem": {"solver": "kdv1d"},
                "training": {"unroll": 1, "batch": self.batch},
                "buffer": {"size": self.memory, "watermark": 1},
                "cluster": {"scheduler": "local", "solvers": {"workers": SENDERS}},
            }
        )


WORKLOADS = [
    Workload("16 KiB", (1, 64, 64), batch=32, simulations=1600, memory=2**28),
    Workload("256 KiB", (1, 256, 256), batch=32, simulations=160, memory=2**29),
    Workload("2 MiB", (2, 512, 512), batch=8, simulations=80, memory=2**30),
    Workload("64 MiB", (4, 2048, 2048), batch=2, simulations=8, memory=2**30),
]


class Run:
    """What the processes of one measurement share."""

    def __init__(self, workload: Workload, way: str) -> None:
        self.workload, self.way = workload, way
        self.credentials = Credentials("stream", secrets.token_bytes(32), 1)
        self.ports = _processes.Queue()
        self.barrier = _processes.Barrier(SENDERS + 2, timeout=PATIENCE)
        # The rate limiter: a sender takes a credit for each simulation; its draws give it back.
        self.credits = _processes.Semaphore(SENDERS)
        self.sent = _processes.Semaphore(0)

    def rounds(self):
        """Yield the simulations of each round, in step with the other processes."""
        size = self.workload.simulations
        for start in range(0, (ROUNDS + 1) * size, size):
            yield range(start, start + size)
            self.barrier.wait()
            self.barrier.wait()  # The clocks are read between the two.

    def announce(self, port: int) -> None:
        for _ in range(SENDERS):
            self.ports.put(port)


class Sender:
    def __init__(self, run: Run, port: int) -> None:
        address, cluster = Address(("127.0.0.1",), port), run.workload.campaign.cluster
        self._sender = FrameSender(address, run.credentials, run.way, cluster)
        self._shape, self.close = run.workload.shape, self._sender.close

    def simulate(self, simulation, unit, frames) -> None:
        stream = self._sender.open(Assignment(Attempt(TRAINING, simulation, 1), unit), self._shape)
        for frame in frames:
            stream.send(frame)
        stream.finish()


def _solver(run: Run, index: int) -> None:
    port, random = run.ports.get(timeout=PATIENCE), np.random.default_rng(index)
    frame, unit = random.random(run.workload.shape, np.float32), random.random(4)
    sender = stream_baseline.Sender(port) if run.way == "baseline" else Sender(run, port)
    with closing(sender):
        for simulations in run.rounds():
            for simulation in simulations[index::SENDERS]:
                run.credits.acquire()
                sender.simulate(simulation, unit, repeat(frame, run.workload.batch + 1))
                run.sent.release()


def _service(run: Run, rank: socket.socket, stop) -> None:
    campaign = run.workload.campaign
    buffer = Buffer(campaign, nodes=1, seed=0, held_out=print)
    RankServer(buffer, [rank])
    with closing(FrameServer(buffer, "127.0.0.1", run.credentials, campaign.cluster)) as server:
        run.announce(server.port)
        stop.wait()


def _rank(run: Run, service: socket.socket) -> None:
    reader, out = BatchReader(service), _staging(run.workload)
    for simulations in run.rounds():
        for _ in simulations:
            while not run.sent.acquire(timeout=0.05):
                reader.draw(0, out)
                if reader.blocked:  # As in a campaign. These extra draws count against us.
                    reader.draw(len(out), out)
            for _ in range(DRAWS):
                assert reader.draw(len(out), out)
            run.credits.release()


def _baseline_rank(run: Run) -> None:
    out = _staging(run.workload)
    reservoir = stream_baseline.Reservoir(run.workload.memory // out[0].nbytes)
    run.announce(reservoir.port)
    for simulations in run.rounds():
        for simulation in simulations:
            run.sent.acquire()
            reservoir.wait_for((simulation + 1) * len(out))
            for _ in range(DRAWS):
                reservoir.draw(out)
            run.credits.release()


def _staging(workload: Workload) -> np.ndarray:
    shape = (workload.batch, 2, *workload.shape)
    memory = np.zeros(4 * math.prod(shape) + 64, np.uint8)
    return np.ndarray(shape, np.float32, memory, -memory.ctypes.data % 64)


def _cpu_seconds(started) -> float:
    parents = [psutil.Process(process.pid) for process in started]
    family = parents + [child for parent in parents for child in parent.children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in family)


def _abort_at_first_exit(run: Run, started) -> None:
    ended = wait([process.sentinel for process in started])
    for process in started:
        if process.sentinel in ended:
            process.join()
            if process.exitcode:
                run.barrier.abort()


def measure(workload: Workload, way: str) -> float:
    """Microseconds of CPU for each sample drawn: the median over the rounds."""
    run, stop = Run(workload, way), _processes.Event()
    ours, theirs = socket.socketpair()
    jobs = [(_solver, index) for index in range(SENDERS)]
    jobs += [(_baseline_rank,)] if way == "baseline" else [(_service, ours, stop), (_rank, theirs)]
    started = [_processes.Process(target=job, args=(run, *rest)) for job, *rest in jobs]
    with ours, theirs, patch.dict(os.environ, _ENVIRONMENT):
        for process in started:
            process.start()
    threading.Thread(target=_abort_at_first_exit, args=(run, started), daemon=True).start()
    try:
        readings = []
        for _ in range(ROUNDS + 1):
            run.barrier.wait()
            readings.append(_cpu_seconds(started))
            run.barrier.wait()
        stop.set()
        for process in started:
            process.join(PATIENCE)
    finally:
        for process in started:
            process.kill()
    seconds = statistics.median(np.diff(readings))
    return 1e6 * seconds / (DRAWS * workload.simulations * workload.batch)


def run() -> list[Row]:
    rows = []
    for workload in WORKLOADS:
        baseline = measure(workload, "baseline")
        least = floor(4 * math.prod(workload.shape), workload.batch, DRAWS, workload.memory)
        print(f"{workload.name}: the copies alone take {least:.4g} µs, so {baseline / least:.2f}x")
        for transport in ("socket", "mpi"):
            ours, name = measure(workload, transport), f"stream {workload.name} {transport}"
            rows.append(Row(name, ours, baseline, baseline / ours, 3, "CPU µs per sample"))
    return rows
