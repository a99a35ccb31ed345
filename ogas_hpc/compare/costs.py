"""Error against the solver time that the training data cost, with a curve for each variant."""

from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np
from msgspec import Struct

from ogas_hpc.compare.ratios import check_same_set
from ogas_hpc.compare.runs import Run
from ogas_hpc.domain import CampaignError

_OVERSHOOT = 1.1
"""A campaign may pass its budget by this much and still stand for it: costs are only foreseen."""


class Spent(Struct, frozen=True):
    """Geometric means over the seeds of one variant at one budget."""

    seconds: float
    error: float
    seeds: int
    simulations: dict[str, float]
    """The mean number done, by level."""


class Choice(Struct, frozen=True):
    budget: float
    best: str | None
    """None if no variant was run at so small a cost."""
    errors: dict[str, float | None]


class Costs(Struct, frozen=True):
    curves: dict[str, list[Spent]]
    choices: list[Choice]
    runs: list[Run]


def costs(runs: Sequence[Run], budgets: Sequence[float] = (), standardised: bool = False) -> Costs:
    """Name the best variant for each of `budgets`, by default those that the runs had."""
    check_same_set(runs)
    groups: dict[str, dict[float, list[Run]]] = {}
    for run in runs:
        if not run.solver_seconds:
            cause = "it ran no solver, so its data have no cost"
            raise CampaignError(cause, "leave it out", file=run.directory)
        budget = run.solver_time or run.simulations
        groups.setdefault(run.variant, {}).setdefault(budget, []).append(run)
    curves = {
        name: sorted((_spent(g, standardised) for g in own.values()), key=lambda s: s.seconds)
        for name, own in groups.items()
    }
    choices = []
    for budget in sorted({*budgets} or {run.solver_time for run in runs if run.solver_time}):
        errors = {name: error_at(curve, budget) for name, curve in curves.items()}
        known = {name: error for name, error in errors.items() if error}
        choices.append(Choice(budget, min(known, key=known.__getitem__, default=None), errors))
    return Costs(curves, choices, list(runs))


def error_at(curve: Sequence[Spent], seconds: float) -> float | None:
    """A power law between neighbouring points. Beyond the last, no further gain is assumed."""
    if seconds * _OVERSHOOT < curve[0].seconds:
        return None
    logs = np.log([(each.seconds, each.error) for each in curve])
    return float(np.exp(np.interp(np.log(seconds), *logs.T)))


def _spent(runs: Sequence[Run], standardised: bool) -> Spent:
    errors = [run.evaluation.statistic("mean", standardised) for run in runs]
    return Spent(
        seconds=geometric_mean(run.solver_seconds for run in runs),
        error=geometric_mean(max(error, 1e-30) for error in errors),
        seeds=len(runs),
        simulations={
            name: sum(run.levels.get(name, 0) for run in runs) / len(runs)
            for name in runs[0].levels
        },
    )
