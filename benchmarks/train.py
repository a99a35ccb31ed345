"""A training step at default settings, against the same model in plain eager float32.

The baseline is the loop that a user would write: the same loss, torch's own clipping, and its
Adam, which is less work than our default optimiser. With a GPU, the paper's sizes run too,
and each case again with the settings that trade a slower start for faster steps.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.rows import Row
from ogas_hpc import solvers
from ogas_hpc.config import Campaign
from ogas_hpc.domain import Batch
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.training.learner import Learner
from ogas_hpc.training.objective import Objective

Step = Callable[[], None]
SWITCHES = ("bf16", "compile", "cuda_graphs")


def run() -> list[Row]:
    cases = [("cpu", ("kdv1d", 128, "laptop", 32), {}), ("cpu", ("ks2d", 64, "laptop", 8), {})]
    if torch.cuda.is_available():
        small, large = ("ks2d", 64, "laptop", 32), ("ks2d", 256, "paper", 64)
        cases += [("cuda", small, {}), ("cuda", large, {})]
        cases += [("cuda", large, dict.fromkeys(on, True)) for on in (SWITCHES[::2], SWITCHES)]
    return [
        compare(torch.device(device), campaign_for(model, *case, **training))
        for device, case, training in cases
        for model in ("unet", "fno", "scot", "transolver")
    ]


def campaign_for(
    model: str, solver: str, grid: int, size: str, batch: int, **training: Any
) -> Campaign:
    return Campaign.model_validate(
        {
            "problem": {"solver": solver, "grid": grid},
            "surrogate": {"model": model, "size": size},
            "training": {"batch": batch, **training},
        }
    )


def compare(device: torch.device, campaign: Campaign) -> Row:
    steps = our_step(device, campaign), plain_step(device, campaign)
    # Taking turns spreads any drift of the machine over both.
    rounds = [[milliseconds(device, step) for step in steps] for _ in range(5)]
    ours, plain = (statistics.median(times) for times in zip(*rounds, strict=True))
    model, problem = campaign.surrogate, campaign.problem
    name = f"train {device.type} {model.model} {model.size} {problem.solver} {problem.grid}"
    name += "".join(f" +{key}" for key in SWITCHES if getattr(campaign.training, key))
    return Row(name, ours, plain, plain / ours, 2 if device.type == "cuda" else 1, "ms per step")


def our_step(device: torch.device, campaign: Campaign) -> Step:
    learner, batch = Learner(campaign, solvers.describe(campaign), device), random_batch(campaign)
    learner.normalise([batch])

    def step() -> None:
        windows = learner.staging()
        np.copyto(windows, batch.windows)
        learner.train(Batch(windows, batch.lengths, batch.simulations, batch.units))

    return step


def plain_step(device: torch.device, campaign: Campaign) -> Step:
    training = campaign.training.model_copy(update=dict.fromkeys(SWITCHES, False))
    campaign = campaign.model_copy(update={"training": training})
    surrogate = Surrogate(solvers.describe(campaign), Architecture.of(campaign.surrogate), device)
    objective = Objective(surrogate.ensemble, campaign).train()
    optimiser, batch = torch.optim.Adam(objective.parameters()), random_batch(campaign)
    surrogate.ensemble.normalisation.fit([batch], lambda sums: sums)
    windows = torch.empty(batch.windows.shape, pin_memory=device.type == "cuda")

    def step() -> None:
        np.copyto(windows.numpy(), batch.windows)
        others = map(torch.from_numpy, (surrogate.conditions(batch.units), batch.lengths - 1))
        losses, _ = objective(*(part.to(device, non_blocking=True) for part in (windows, *others)))
        optimiser.zero_grad()
        losses.mean().backward()
        torch.nn.utils.clip_grad_norm_(objective.parameters(), 1)
        optimiser.step()

    return step


def random_batch(campaign: Campaign) -> Batch:
    problem, size, rng = (
        solvers.describe(campaign),
        campaign.training.batch,
        np.random.default_rng(0),
    )
    assert problem.shape
    windows = rng.standard_normal((size, campaign.window, *problem.shape), np.float32)
    units = rng.random((size, problem.space.dimensions))
    return Batch(windows, np.full(size, campaign.window), np.arange(size), units)


def milliseconds(device: torch.device, step: Step, steps: int = 6) -> float:
    """CPU time on a CPU, wall time on a GPU."""

    def clock() -> float:
        if device.type == "cpu":
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()

    step()
    start = clock()
    for _ in range(steps):
        step()
    return 1e3 * (clock() - start) / steps
