"""What an equation's residual gains when simulations are few, and what it costs.

Each learner trains on a fixed set of runs, in this process. The baseline has no residual, and is
given as many more steps as take the same CPU time. Errors are geometric means over three seeds.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from benchmarks.rows import Row
from ogas_hpc import pdes, solvers
from ogas_hpc.config import Campaign
from ogas_hpc.domain import Array, Batch, Drawn, Geometry, MeshKind, Problem, Trajectory
from ogas_hpc.training.assessment.evaluation import evaluate
from ogas_hpc.training.learner import Learner

LONG = True
SEEDS, STEPS, BATCH, HELD_OUT = 3, 300, 8, 16
WIDTH, CELLS, POINTS = 0.12, 24, 192
TRAINING = {"batch": BATCH, "optimiser": "muon"}


@dataclass(frozen=True)
class Case:
    name: str
    tables: dict[str, Any]
    physics: dict[str, Any]
    known: dict[str, Any]
    """What a campaign would learn from the first frame."""
    simulate: Callable[[Problem, int, Array], Trajectory]


def source(point: Any, x: Any, y: Any) -> Any:
    return np.e ** (-((x - point["x"]) ** 2 + (y - point["y"]) ** 2) / (2 * WIDTH**2))


def poisson(
    fields: dict[str, Tensor], point: Any, positions: Any, d: Any, regions: Any = None
) -> list[Tensor]:
    """-Δu = source in the unit square, and u = 0 on its edge."""
    u = fields["u"]
    if regions:
        edge = u * regions["edge"]
    else:
        sides = (u, u.mT, u.flip(1), u.mT.flip(1))
        edge = torch.cat([1.5 * side[:, 0] - 0.5 * side[:, 1] for side in sides], 1)
    return [d(u, 0, 0) + d(u, 1, 1) + source(point, *positions), 50 * edge]


def solution(point: Any, x: Array, y: Array) -> Array:
    """By a sine series."""
    k, nodes = np.pi * np.arange(1, 33), (np.arange(128) + 0.5) / 128
    waves = np.sin(np.outer(k, nodes)) / 64
    modes = waves @ source(point, nodes[:, None], nodes) @ waves.T / np.add.outer(k**2, k**2)
    values = np.einsum("...i,ij,...j", np.sin(x[..., None] * k), modes, np.sin(y[..., None] * k))
    return np.asarray(values, np.float32)[None, None]


def on_grid(problem: Problem, number: int, unit: Array) -> Trajectory:
    x, y = np.meshgrid(*[(np.arange(CELLS) + 0.5) / CELLS] * 2, indexing="ij")
    return Trajectory(number, unit, solution(problem.space.point(unit), x, y))


def on_mesh(problem: Problem, number: int, unit: Array) -> Trajectory:
    positions = np.random.default_rng(number).uniform(-0.05, 1.05, (2, 2000)).astype(np.float32)
    positions = positions.clip(0, 1)
    edge = (positions % 1 == 0).any(0, keepdims=True)
    mesh = Geometry(positions, positions[:0], edge, np.ones(2000, np.float32))
    return Trajectory(number, unit, solution(problem.space.point(unit), *positions), (mesh,))


def built_in(problem: Problem, number: int, unit: Array) -> Trajectory:
    assert problem.shape and problem.frames
    solver = pdes.make(problem.name, problem.shape[1])
    frames = solver.simulate([problem.space.point(unit)], problem.frames)
    return Trajectory(number, unit, np.concatenate(list(frames)))


STEADY = {
    "problem": {"solver": "poisson.py:simulate", "kind": "steady", "centred": True},
    "space": {"x": [0.25, 0.75], "y": [0.25, 0.75]},
    "mesh": {"points": POINTS},
}
OWN = {"equation": f"{__file__}:poisson", "vary": ["x", "y"]}
BUILT_IN = {"equation": "built-in"}
CASES = [
    Case("kdv1d", {"problem": {"solver": "kdv1d", "grid": 128}}, BUILT_IN, {}, built_in),
    Case("kolmogorov", {"problem": {"solver": "kolmogorov", "grid": 32}}, BUILT_IN, {}, built_in),
    Case("Poisson grid", STEADY, OWN, {"shape": (1, CELLS, CELLS), "fields": ("u",)}, on_grid),
    Case(
        "Poisson mesh",
        STEADY | {"surrogate": {"model": "mlp", "width": 32}},
        OWN,
        {"shape": (1,), "fields": ("u",), "mesh": MeshKind(2, (), ("edge",))},
        on_mesh,
    ),
]


def run() -> list[Row]:
    torch.set_num_threads(1)
    return [row for case in CASES for row in compare(case, 4)] + compare(CASES[0], 128)


def compare(case: Case, simulations: int) -> list[Row]:
    results = []
    for seed in range(SEEDS):
        error, seconds = trained(case, simulations, seed, STEPS, case.physics)
        plain, plain_seconds = trained(case, simulations, seed, STEPS, {})
        longer, _ = trained(case, simulations, seed, round(STEPS * seconds / plain_seconds), {})
        results.append((error, plain, longer, 1e3 * seconds / STEPS, 1e3 * plain_seconds / STEPS))
    error, plain, longer, cost, plain_cost = map(geometric_mean, zip(*results, strict=True))
    gains = ", ".join(f"{each[2] / each[0]:.2f}" for each in results)
    name = f"physics {case.name}, {simulations} runs"
    return [
        Row(f"{name}, equal steps", error, plain, plain / error, 0, "nRMSE"),
        Row(f"{name}, equal CPU time (seeds: {gains})", error, longer, longer / error, 1, "nRMSE"),
        Row(f"{name}, cost", cost, plain_cost, plain_cost / cost, 0, "ms per step"),
    ]


def trained(
    case: Case, simulations: int, seed: int, steps: int, physics: dict[str, Any]
) -> tuple[float, float]:
    """The held-out error, and the CPU seconds of training."""
    tables = {"seed": seed, "budget": {"steps": steps}, "training": TRAINING}
    campaign = Campaign.model_validate(case.tables | tables | {"physics": physics})
    problem, rng = replace(solvers.describe(campaign), **case.known), np.random.default_rng(seed)
    units = rng.random((HELD_OUT + simulations, problem.space.dimensions))
    runs = [case.simulate(problem, number, unit) for number, unit in enumerate(units)]
    batches = [drawn(runs[HELD_OUT:], campaign.window, rng) for _ in range(steps)]
    learner = Learner(campaign, problem, torch.device("cpu"))
    began = time.process_time()
    learner.normalise(batches[:8])
    for batch in batches:
        learner.train(batch)
    seconds = time.process_time() - began
    return evaluate(learner.surrogate, runs[:HELD_OUT], transitions=8).mean, seconds


def drawn(runs: list[Trajectory], window: int, rng: np.random.Generator) -> Batch:
    chosen = [runs[number] for number in rng.integers(len(runs), size=BATCH)]
    starts = rng.integers(len(runs[0].frames) - window + 1, size=BATCH)
    windows = np.stack([each.frames[at:][:window] for each, at in zip(chosen, starts, strict=True)])
    points = None
    if runs[0].meshes:
        at = rng.choice(windows.shape[-1], POINTS, replace=False)
        parts = (
            np.stack([getattr(each.meshes[0], name)[..., at] for each in chosen])
            for name in Geometry.__struct_fields__
        )
        nodes = np.full((BATCH, POINTS), windows.shape[-1] / POINTS, np.float32)
        windows, points = windows[..., at], Drawn(Geometry(*parts), nodes)
    units = np.stack([each.unit for each in chosen])
    return Batch(windows, np.full(BATCH, window), np.arange(BATCH), units, points)
