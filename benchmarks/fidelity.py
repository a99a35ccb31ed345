"""The solver time that a mix of levels needs, against accurate runs alone, for the same error.

Campaigns are kept in runs/fidelity, so the command continues where it stopped.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np

import ogas_hpc
from benchmarks.rows import Row
from ogas_hpc.compare import Run, Study
from ogas_hpc.config import read_campaign
from ogas_hpc.config.references import import_reference
from ogas_hpc.domain import Space, Trajectory
from ogas_hpc.domain.levels import placed
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.training.assessment.evaluation import evaluate

LONG = True
ROOT = Path(__file__).parents[1]
JOBS = ROOT / "jobs" / "levels"
FOLDER = ROOT / "runs" / "fidelity"
TARGET = 6
SEEDS = (10, 11, 12)
"""The mixes were chosen on other points."""
SAMPLE = 8
"""Held-out points at which convergence is measured."""


@dataclass(frozen=True)
class Case:
    mix: tuple[int, int]
    accurate_only: tuple[int, ...]
    baseline_method: str
    order: int
    """Of the solver's convergence."""


CASES = {
    "tracer": Case((512, 8), (128, 256, 512), "flag", order=1),
    "spreader": Case((256, 8), (64, 128, 256), "cokriging", order=2),
}


def run() -> list[Row]:
    return [row for name in CASES for row in measure(name)]


def measure(name: str) -> list[Row]:
    case = CASES[name]
    mixed = _campaigns(name, case.mix)
    alone = [_campaigns(name, (0, n), case.baseline_method) for n in case.accurate_only]
    held_out = list(HeldOut(FOLDER / name / "held-out").trajectories(10**6))
    costs, unconverged = _levels(name, held_out, case.order)

    def point(runs: list[Run]) -> tuple[float, float]:
        seconds = fmean(costs @ list(run.levels.values()) for run in runs)
        errors = [run.evaluation.mean for run in runs]
        print(f"{name}, {runs[0].levels}: {seconds:.3g} s, errors {np.round(errors, 5)}")
        return seconds, geometric_mean(errors)

    seconds, error = point(mixed)
    curve = np.log([point(runs) for runs in reversed(alone)])
    # Beyond the curve's ends this is the nearer end's time, and the row's name says so.
    needed = float(np.exp(np.interp(np.log(error), curve[:, 1], curve[:, 0])))
    lowest, highest = np.exp(curve[[0, -1], 1])
    bound = "at least " if error < lowest else "at most " if error > highest else ""
    cheap_only = geometric_mean(_cheap_only(run, held_out) for run in mixed)
    print(f"{name}: the accurate level is about {unconverged:.3g} from converged")
    return [
        Row(f"fidelity {name}, {bound}saving", seconds, needed, needed / seconds, TARGET, "CPU s"),
        Row(f"fidelity {name}, cheap only", error, cheap_only, cheap_only / error, 1, "nRMSE"),
        Row(
            f"fidelity {name}, one run", *map(float, costs), float(costs[1] / costs[0]), 1, "CPU s"
        ),
    ]


def _campaigns(name: str, mix: tuple[int, int], method: str | None = None) -> list[Run]:
    """Counts, and not seconds, so that a busy machine cannot change the data."""
    settings = {
        "budget.solver_time": "null",
        "budget.simulations": sum(mix),
        "fidelity.mix": list(mix),
        "buffer.slack": sum(mix),  # Every run is there for every step.
        "buffer.watermark": sum(mix),
        "sampler.method": "uniform",
        "training.optimiser": "muon",
        "validation.directory": FOLDER / name / "held-out",
        "validation.every_steps": 10**6,
        "checkpoint.every_steps": 10**6,
        "cluster.scheduler": "local",
        "cluster.transport": "socket",
        "cluster.solvers.workers": 1,
    } | ({"fidelity.method": method} if method else {})
    label = "{}+{}".format(*mix)
    variants = {label: [f"{key}={value}" for key, value in settings.items()]}
    return Study(JOBS / f"{name}.toml", variants, SEEDS, FOLDER / name).run()


def _levels(name: str, held_out: list[Trajectory], order: int) -> tuple[np.ndarray, float]:
    """A run's CPU time at each level, and the accurate one's error by Richardson's estimate."""
    campaign = read_campaign(JOBS / f"{name}.toml")
    simulate, space = import_reference(campaign.problem.solver), Space(campaign.parameters)

    def solve(run: Trajectory, cells: int) -> np.ndarray:
        return np.asarray(next(simulate(space.point(run.unit) | {"cells": cells})))

    costs, cells = [], [level.point["cells"] for level in campaign.fidelity.levels.values()]
    for each in cells:
        solve(held_out[0], each)
        began = time.process_time()
        for run in held_out:
            solve(run, each)
        costs.append((time.process_time() - began) / len(held_out))
    finer = [(run.frames[0], solve(run, 2 * cells[-1])) for run in held_out[:SAMPLE]]
    change = fmean(np.linalg.norm(ours - true) / np.linalg.norm(true) for ours, true in finer)
    return np.array(costs), change / (1 - 2**-order)


def _cheap_only(run: Run, held_out: list[Trajectory]) -> float:
    """Under both methods, the surrogate's cheap level has learned from cheap runs alone."""
    surrogate = ogas_hpc.load(run.directory)
    cheap = (
        Trajectory(each.simulation, placed(surrogate.problem, each.unit, 0), each.frames)
        for each in held_out
    )
    return evaluate(surrogate, cheap).mean
