"""What the default sampler costs in the laptop campaigns of jobs/, in CPU time on one core."""

import socket
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
import torch

from benchmarks.rows import Row
from benchmarks.tail_study import ROOT, TUNED_ON
from ogas_hpc import samplers, solvers
from ogas_hpc.config import read_campaign
from ogas_hpc.domain import Batch
from ogas_hpc.domain.messages import Command, Scored
from ogas_hpc.pdes import make
from ogas_hpc.training.learner import Learner
from ogas_hpc.transport import Link

STEPS = 200
REPORT_SECONDS = 0.2


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    for name in TUNED_ON:
        spent = measure(name)
        trainer, links, sampler = (1e3 * spent[key] / STEPS for key in ("train", "send", "sample"))
        yield Row(f"tail {name}: sending scores", links, trainer, trainer / links, 100, "ms/step")
        yield Row(f"tail {name}: the sampler", sampler, trainer, trainer / sampler, 1, "ms/step")


def measure(name: str) -> dict[str, float]:
    spent: dict[str, float] = defaultdict(float)

    @contextmanager
    def timed(key: str) -> Iterator[None]:
        began = time.process_time()
        yield
        spent[key] += time.process_time() - began

    campaign = read_campaign(ROOT / "jobs" / f"{name}.toml")
    problem, size, rng = (
        solvers.describe(campaign),
        campaign.training.batch,
        np.random.default_rng(0),
    )
    units = rng.random((campaign.budget.simulations, problem.space.dimensions))
    frames = make(name).simulate([problem.space.point(u) for u in units[:size]], campaign.window)
    windows, lengths = np.stack(list(frames), axis=1), np.full(size, campaign.window)
    learner = Learner(campaign, problem, torch.device("cpu"))
    learner.normalise([Batch(windows, lengths, np.arange(size), units[:size])])
    sampler = samplers.build(campaign, problem, lambda _: None)
    near, far = (Link(end, Command, heartbeat=600) for end in socket.socketpair())
    reported, generation = 0.0, 0
    with closing(near), closing(far):
        for _ in range(STEPS):
            drawn = rng.integers(len(units), size=size)
            with timed("train"):
                learner.train(Batch(windows, lengths, drawn, units[drawn]))
            if spent["train"] - reported < REPORT_SECONDS:
                continue
            reported, (scores, _loss) = spent["train"], learner.collect()
            assert scores
            with timed("send"):
                for _hop in ("to the coordinator", "to the sampler"):
                    near.send(Scored(scores))
                    far.receive()
            with timed("sample"):
                sampler.observe(scores)
                while sampler.learn():
                    pass
                if sampler.generation != generation:
                    generation = sampler.generation
                    sampler.propose(32)
    return spent
