"""What the default sampler costs in the laptop campaigns of jobs/, on a core of its own.

The trainer takes turns: one generation's steps with its scores going to a sampler, and as many
with the sampler idle. Neighbouring turns are compared, so the machine's drift cancels.
"""

import multiprocessing
import os
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress

import numpy as np
import torch

from benchmarks.rows import Row
from benchmarks.tail_study import ROOT, TUNED_ON
from ogas_hpc import samplers, solvers
from ogas_hpc.config import Campaign, read_campaign
from ogas_hpc.domain import Batch
from ogas_hpc.domain.messages import Command, Scored
from ogas_hpc.pdes import make
from ogas_hpc.training.learner import Learner
from ogas_hpc.transport import Link, LinkClosed

PAIRS = 14
REPORT_SECONDS = 0.2


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    for name in TUNED_ON:
        beside, alone, ratio, sampler = measure(read_campaign(ROOT / "jobs" / f"{name}.toml"))
        yield Row(f"tail {name}: a step beside the sampler", beside, alone, ratio, 1 / 1.01, "ms")
        yield Row(f"tail {name}: the sampler's CPU", sampler, alone, alone / sampler, 1, "ms/step")


def measure(campaign: Campaign) -> tuple[float, float, float, float]:
    """Milliseconds for a step beside the sampler and alone, their ratio, and the sampler's own."""
    cores, (near, far) = sorted(os.sched_getaffinity(0)), socket.socketpair()
    steps = campaign.sampler.interval(campaign.budget.steps)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_settle, cores[-1]).result()
        sampler = pool.submit(_serve, campaign, far)
        _settle(cores[0])
        with closing(Link(near, Command, heartbeat=600)) as link:
            _first, *pairs = _turns(campaign, link, steps)
    os.sched_setaffinity(0, cores)
    beside, alone = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(alone / beside for beside, alone in pairs)
    return beside, alone, ratio, 1e3 * sampler.result() / (steps * (PAIRS + 1))


def _settle(core: int) -> None:
    os.sched_setaffinity(0, {core})
    torch.set_num_threads(1)


def _turns(campaign: Campaign, link: Link, steps: int) -> Iterator[tuple[float, float]]:
    problem, rng = solvers.describe(campaign), np.random.default_rng(0)
    size = campaign.training.batch
    units = rng.random((campaign.budget.simulations, problem.space.dimensions))
    points = [problem.space.point(unit) for unit in units[:size]]
    frames = make(campaign.problem.solver).simulate(points, campaign.window)
    windows, lengths = np.stack(list(frames), axis=1), np.full(size, campaign.window)
    learner = Learner(campaign, problem, torch.device("cpu"))
    learner.normalise([Batch(windows, lengths, np.arange(size), units[:size])])

    def turn(first: int, sending: bool) -> float:
        began = reported = time.perf_counter()
        for step in range(first, first + steps):
            learner.surrogate.step = step  # Both turns give the optimiser the same work.
            drawn = rng.integers(len(units), size=size)
            learner.train(Batch(windows, lengths, drawn, units[drawn]))
            if time.perf_counter() - reported > REPORT_SECONDS:
                reported, (scores, _loss) = time.perf_counter(), learner.collect()
                if sending and scores:
                    link.send(Scored(scores))
        return 1e3 * (time.perf_counter() - began) / steps

    for first in range(steps - 1, steps * (PAIRS + 1), steps):  # A turn reports one generation.
        yield turn(first, sending=True), turn(first, sending=False)


def _serve(campaign: Campaign, end: socket.socket) -> float:
    """Learn and propose until the trainer leaves, and return the CPU seconds."""
    sampler = samplers.build(campaign, solvers.describe(campaign), lambda _: None)
    began, generation = time.process_time(), 0
    with closing(Link(end, Command, heartbeat=600)) as link, suppress(LinkClosed):
        while True:
            sampler.observe(link.receive().scores)
            while sampler.learn():
                pass
            if sampler.generation != generation:
                generation = sampler.generation
                sampler.propose(32)
    assert generation == PAIRS + 1
    return time.process_time() - began
