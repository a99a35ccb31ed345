"""Runs of one and of ten million points: what training and evaluation cost.

A buffer service and a rank each have a process, as on a trainer node. Runs reach the buffer over a
socket and are not thinned, which is the worst case for a draw.
"""

import multiprocessing
import re
import socket
import statistics
import tempfile
import time
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.rows import Row
from ogas_hpc import Frame
from ogas_hpc.buffer import BatchReader, Buffer, RankServer
from ogas_hpc.client.outlet import Outlet
from ogas_hpc.config import Campaign
from ogas_hpc.domain import (
    TRAINING,
    Address,
    Assignment,
    Attempt,
    Credentials,
    MeshKind,
    Problem,
    Real,
    Space,
)
from ogas_hpc.solvers.frames import tidied
from ogas_hpc.store.directory import VALIDATION
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.transport import FrameSender, FrameServer

SIZES = 10**6, 10**7
RUNS, STEPS = 2, 40
KIND = MeshKind(3, ("distance",), ("wall",))
PROBLEM = Problem(
    name="meshes",
    space=Space({"rate": Real(0, 1)}),
    conditioning=("rate",),
    kind="steady",
    periodic=False,
    shape=(4,),
    mesh=KIND,
)
CREDENTIALS = Credentials("meshes", b"loopback only", 1)
CAMPAIGN = Campaign.model_validate(
    {
        "problem": {"solver": "solver.py:simulate", "kind": "steady"},
        "space": {"rate": [0, 1]},
        "mesh": {"points": 2**14, "keep": max(SIZES), "favour": {"wall": 0.2}},
        "surrogate": {"reads_mesh": True},
        "training": {"batch": 2},
        "buffer": {"size": "4 GiB", "watermark": 1},
        "cluster": {"scheduler": "local", "heartbeat": 600},
    }
)


class Costs(NamedTuple):
    step: float
    training_memory: float
    evaluation: float
    evaluation_memory: float


def run() -> list[Row]:
    small, large = (measure(points) for points in SIZES)

    def against_small(name: str, ours: float, baseline: float, unit: str) -> Row:
        return Row(f"meshes {name}, 10M against 1M", ours, baseline, baseline / ours, 1 / 1.2, unit)

    per_million = [1e6 * cost.evaluation / n for cost, n in zip((small, large), SIZES, strict=True)]
    memory = large.evaluation_memory
    return [
        against_small("step", 1e3 * large.step, 1e3 * small.step, "CPU ms"),
        against_small("training memory", large.training_memory, small.training_memory, "MiB"),
        against_small("evaluation", per_million[1], per_million[0], "CPU s per 1M points"),
        Row("meshes evaluation memory, 10M against 2 GiB", memory, 2048, 2048 / memory, 1, "MiB"),
    ]


def measure(points: int) -> Costs:
    spawn, ends = multiprocessing.get_context("spawn"), socket.socketpair()
    (to_service, in_service), (to_rank, in_rank) = spawn.Pipe(), spawn.Pipe()
    with tempfile.TemporaryDirectory() as folder, ends[0], ends[1]:
        service = spawn.Process(target=_serve, args=(in_service, ends[0], folder), daemon=True)
        rank = spawn.Process(target=_learn, args=(in_rank, ends[1], folder), daemon=True)
        solver = spawn.Process(target=_simulate, args=(to_service, points), daemon=True)

        def peak_until_answer(pipe: Connection, *processes: multiprocessing.Process) -> float:
            peak = 0.0
            while not pipe.poll(0.005):
                peak = max(peak, sum(_outside_buffer(process.pid) for process in processes))
            return peak

        for process in (service, rank, solver):
            process.start()
        try:
            training_memory = peak_until_answer(to_rank, service, rank)
            step = to_rank.recv()
            evaluation_memory = peak_until_answer(to_rank, service, rank)
            return Costs(step, training_memory, to_rank.recv(), evaluation_memory)
        finally:
            for process in (solver, rank, service):
                process.kill()
                process.join()


def _outside_buffer(process: int | None) -> float:
    """Resident MiB that are not shared memory."""
    status = Path(f"/proc/{process}/status").read_text()
    if not (sizes := re.findall(r"Rss(?:Anon|File):\s*(\d+)", status)):
        raise RuntimeError("a process of the benchmark has ended")
    return sum(map(int, sizes)) / 1024


def _simulate(service: Connection, points: int) -> None:
    address = Address(("127.0.0.1",), service.recv())
    with closing(FrameSender(address, CREDENTIALS, "socket", CAMPAIGN.cluster)) as sender:
        for number, purpose in enumerate([VALIDATION, *[TRAINING] * RUNS]):
            random = np.random.default_rng(number)
            unit, positions = random.random(1), random.random((points, 3), np.float32)
            x, y, z = positions.T
            mesh = {"weights": 0.1 + z, "features": {"distance": z}, "regions": {"wall": z < 0.02}}
            values = np.sin(np.float32(3 + unit) * [x, y, z, x * y])
            [frame] = tidied(iter([Frame(values, positions=positions, **mesh)]), {})
            outlet = Outlet(sender, Assignment(Attempt(purpose, number, 1), unit), CAMPAIGN)
            outlet.send(frame, frame.values)
            outlet.finish()
    service.send("done")


def _serve(solver: Connection, rank: socket.socket, folder: str) -> None:
    held_out = HeldOut(Path(folder))
    buffer = Buffer(CAMPAIGN, 1, 0, lambda _, trajectory: held_out.add(trajectory))
    solver.send(FrameServer(buffer, "127.0.0.1", CREDENTIALS, CAMPAIGN.cluster).port)
    solver.recv()
    held_out.flush()
    RankServer(buffer, [rank])
    solver.recv()  # Until it is killed.


def _learn(results: Connection, service: socket.socket, folder: str) -> None:
    import torch  # Here, since the other processes have none.

    from ogas_hpc.training.assessment.evaluation import evaluate
    from ogas_hpc.training.learner import Learner

    torch.set_num_threads(1)
    learner = Learner(CAMPAIGN, PROBLEM, torch.device("cpu"))
    reader, times = BatchReader(service, (KIND, CAMPAIGN.mesh)), []
    for _ in range(STEPS):
        began = time.process_time()
        batch = reader.draw(learner.batch_size, learner.staging())
        assert batch
        if not learner.normalised:
            learner.normalise([batch])
        learner.train(batch)
        times.append(time.process_time() - began)
    results.send(statistics.median(times))
    began = time.process_time()
    evaluation = evaluate(learner.surrogate, HeldOut(Path(folder)).trajectories())
    assert evaluation.mean < evaluation.persistence
    results.send(time.process_time() - began)
    results.recv()  # Until it is killed.
