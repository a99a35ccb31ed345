"""Samples a second of the trainer's own CPU time, against the same steps on a batch in memory.

Another process streams simulations into a buffer all the while. Our steps draw each batch from it;
the baseline's find theirs in place already. The two take turns.
"""

import itertools
import multiprocessing
import secrets
import socket
import statistics
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
from msgspec.structs import replace

from benchmarks.rows import Row
from ogas_hpc import Frame, solvers
from ogas_hpc.buffer import BatchReader, Buffer, RankServer
from ogas_hpc.client.outlet import Outlet
from ogas_hpc.config import Campaign
from ogas_hpc.domain import (
    TRAINING,
    Address,
    Assignment,
    Attempt,
    Batch,
    Credentials,
    MeshKind,
    Problem,
)
from ogas_hpc.solvers.frames import tidied
from ogas_hpc.transport import FrameSender, FrameServer

ROUNDS, SECONDS = 15, 0.15
PAUSE = 0.02
"""Seconds between two simulations."""
MESH_POINTS = 100_000
OWN = {"problem": {"solver": "solver.py:simulate", "kind": "steady"}, "space": {"x": [0, 1]}}
CASES = {
    "kdv1d 128": {"problem": {"solver": "kdv1d"}},
    "ks2d 64": {"problem": {"solver": "ks2d"}, "training": {"batch": 8}},
    "ks2d 256": {"problem": {"solver": "ks2d", "grid": 256}, "training": {"batch": 4}},
    "mesh": OWN | {"training": {"batch": 8}},
}


def _stream(campaign: Campaign, problem: Problem, rank: socket.socket) -> None:
    random, credentials = np.random.default_rng(0), Credentials("feed", secrets.token_bytes(32), 1)
    if problem.mesh:
        values, positions = random.random((3, MESH_POINTS)), random.random((MESH_POINTS, 2))
        frames = list(tidied([Frame(values, positions=positions, weights=values[0] ** 3)], {}))
    else:
        frames = list(tidied(random.random((problem.frames, *problem.shape)), {}))
    buffer = Buffer(campaign, nodes=1, seed=0, held_out=print)
    RankServer(buffer, [rank])
    server = FrameServer(buffer, "127.0.0.1", credentials, campaign.cluster)
    address = Address(("127.0.0.1",), server.port)
    sender = FrameSender(address, credentials, "socket", campaign.cluster)
    for number in itertools.count():
        unit = random.random(problem.space.dimensions)
        outlet = Outlet(sender, Assignment(Attempt(TRAINING, number, 1), unit), campaign)
        for frame in frames:
            outlet.send(frame, frame.values)
        outlet.finish()
        time.sleep(PAUSE)


def _compare(name: str, campaign: Campaign, problem: Problem, service: socket.socket) -> Row:
    import torch  # Not in the process that streams.

    from ogas_hpc.training.learner import Learner

    torch.set_num_threads(1)
    learner = Learner(campaign, problem, torch.device("cpu"))
    reader = BatchReader(service, (problem.mesh, campaign.mesh) if problem.mesh else None)

    def draw() -> Batch | None:
        return reader.draw(learner.batch_size, learner.staging())

    def rate(batch: Callable[[], Batch | None], turn: int) -> float:
        learner.surrogate.step = 10 * turn  # Some steps cost the optimiser more: both sides alike.
        began, steps = time.process_time(), 0
        while (spent := time.process_time() - began) < SECONDS:
            learner.train(batch())
            steps += 1
        learner.collect()
        return steps * learner.batch_size / spent

    while not (first := draw()):
        time.sleep(PAUSE)
    learner.normalise([first])
    rounds = [
        (rate(draw, turn), rate(itertools.repeat(draw()).__next__, turn))
        for turn in range(ROUNDS + 1)
    ]
    ours, baseline = np.median(rounds[1:], axis=0)
    ratio = statistics.median(a / b for a, b in rounds[1:])
    return Row(f"feed {name}", ours, baseline, ratio, 0.95, "samples per CPU second")


def run() -> list[Row]:
    rows, common = [], {"cluster": {"scheduler": "local"}, "buffer": {"size": 2**28}}
    for name, tables in CASES.items():
        campaign = Campaign.model_validate(tables | common)
        problem = solvers.describe(campaign)
        problem = problem if problem.shape else replace(problem, shape=(3,), mesh=MeshKind(2))
        ours, theirs = socket.socketpair()
        spawn = multiprocessing.get_context("spawn")
        streaming = spawn.Process(target=_stream, args=(campaign, problem, theirs))
        with theirs:
            streaming.start()
        try:
            with closing(ours):
                rows.append(_compare(name, campaign, problem, ours))
        finally:
            streaming.kill()
            streaming.join()
    return rows
