"""Calibrating a surrogate: one score from each run that was set aside for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Array, State, Trajectory
from ogas_hpc.samplers import constraint
from ogas_hpc.samplers.designs import draw_uniform, stream
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.bands import traits_of
from ogas_hpc.training.assessment import held_out, misses
from ogas_hpc.training.assessment.integrals import pairs_of
from ogas_hpc.training.assessment.yardsticks import Runs, narrowest_mix, usual_sizes
from ogas_hpc.training.ranks import joined, rank, ranks
from ogas_hpc.uncertainty.calibration import FIELD, POINTWISE, ROLLOUT, Calibration
from ogas_hpc.uncertainty.support import reach
from ogas_hpc.uncertainty.yardstick import CONSTANT

_ALLOWED_POINTS = 2048


def calibrate(
    campaign: Campaign, surrogate: Surrogate, validation: Runs, runs: Runs
) -> Calibration:
    """Collective. All that is chosen is chosen on `validation`, before `runs` are looked at."""
    errors, deviations = usual_sizes(surrogate, validation)
    calibration = Calibration(
        step=surrogate.step,
        errors=errors,
        deviations=deviations,
        mix=list(CONSTANT),
        width="scaled" if surrogate.ensemble.deviates else "constant",
        scores={},
        support={},
    )
    widths = ["constant"]
    if surrogate.ensemble.deviates:
        widths.append("scaled")
        mix = narrowest_mix(surrogate, validation, calibration.yardstick())
        calibration = replace(calibration, mix=list(mix))

    def usable() -> Iterator[Trajectory]:
        every = runs(campaign.calibration_simulations)
        return (run for run in every if held_out.count(surrogate, run))

    scores = _one_step_scores(surrogate, calibration, widths, usable(), campaign.seed)
    if not surrogate.ensemble.steady:
        for width, worst in _rollout_scores(surrogate, calibration, widths, usable()).items():
            scores[width][ROLLOUT] = worst
    return replace(calibration, scores=scores, support=_support(campaign, surrogate, usable()))


def _one_step_scores(
    surrogate: Surrogate,
    calibration: Calibration,
    widths: list[str],
    runs: Iterable[Trajectory],
    seed: int,
) -> dict[str, dict[str, Array]]:
    """A run's frames and cells are not independent, so one of each is drawn."""
    names, channels = surrogate.quantities.names, surrogate.shape[0]
    rows = {width: [torch.zeros(0, 1 + channels + len(names))] for width in widths}
    for run in runs:
        rng = stream(seed, "calibration score", run.simulation)
        time = rng.integers(held_out.count(surrogate, run), size=1)
        [step] = held_out.transitions_of(surrogate, run, time)
        miss, pairs = misses.miss_of(surrogate, step), pairs_of(surrogate, step)
        cell = int(rng.integers(miss.error.shape[2]))
        for width in widths:
            yardstick = calibration.yardstick(width)
            columns = (
                yardstick.scores(miss.error, miss.deviation)[:, None],
                (miss.error / yardstick(miss.deviation))[..., cell],
                (pairs[:, 0] - pairs[:, 1]).abs() / yardstick.overall(miss.deviation)[:, None],
            )
            rows[width].append(torch.cat(columns, 1).nan_to_num(torch.inf, torch.inf))
    tables = {width: joined(torch.cat(each).double()).numpy() for width, each in rows.items()}
    return {
        width: {FIELD: table[:, 0].copy(), POINTWISE: table[:, 1 : 1 + channels].copy()}
        | dict(zip(names, table[:, 1 + channels :].T.copy(), strict=True))
        for width, table in tables.items()
    }


def _rollout_scores(
    surrogate: Surrogate, calibration: Calibration, widths: list[str], runs: Iterable[Trajectory]
) -> dict[str, Array]:
    groups: dict[str, list[Tensor]] = {width: [] for width in widths}
    for rollout in misses.rollouts(surrogate, runs):
        frames = defaultdict(list)
        for steps, miss in enumerate(rollout, 1):
            for width in widths:
                yardstick = calibration.yardstick(width, [steps])
                frames[width].append(yardstick.scores(miss.error, miss.deviation))
        for width, scores in frames.items():
            groups[width].append(torch.stack(scores, 1).cummax(1).values)
    longest = int(joined(torch.tensor([1, *(each.shape[1] for each in groups[widths[0]])])).max())

    def table(parts: list[Tensor]) -> Array:
        padded = [functional.pad(p, (0, longest - p.shape[1]), value=torch.nan) for p in parts]
        return joined(torch.cat([torch.zeros(0, longest), *padded])).numpy()

    return {width: table(parts) for width, parts in groups.items()}


def _support(campaign: Campaign, surrogate: Surrogate, runs: Iterable[Trajectory]) -> State:
    starts, extremes = [], []
    for run in runs:
        asked = held_out.requests(surrogate, run, held_out.spaced(surrogate, run))
        found = torch.cat([traits_of(surrogate, request) for _, request, _ in asked])
        starts.append(found[:1])
        extremes.append(torch.stack([found.amin(0), found.amax(0)]))
    space, allowed = surrogate.problem.space, constraint(campaign)
    numbers = range(rank(), _ALLOWED_POINTS if allowed else 0, ranks())
    units = [draw_uniform(space, allowed, stream(0, "allowed", number)) for number in numbers]
    conditions = surrogate.conditions(np.array(units).reshape(-1, space.dimensions))
    points = joined(torch.from_numpy(conditions))
    return {
        "starts": _range(starts),
        "frames": _range(extremes),
        "allowed": points.numpy(),
        "reach": reach(points),
    }


def _range(parts: list[Tensor]) -> Array:
    """The lowest and the highest of each column, over all ranks. Some ranks may have no rows."""
    columns = int(joined(torch.tensor([parts[0].shape[1] if parts else 0])).max())
    rows = joined(torch.cat([torch.zeros(0, columns), *parts]))
    return (torch.stack([rows.amin(0), rows.amax(0)]) if len(rows) else torch.zeros(2, 1)).numpy()
