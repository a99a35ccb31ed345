"""A surrogate's error on held-out simulations."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Evaluation, Trajectory
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.normalisation import QUIET
from ogas_hpc.training.assessment.held_out import (
    Transitions,
    rollout_of,
    spaced,
    together,
    transitions_of,
)
from ogas_hpc.training.assessment.integrals import pairs_of, quantity_errors
from ogas_hpc.training.assessment.reliability import Reliability
from ogas_hpc.training.ranks import joined

BLOWN_UP = 1e12
"""The error of a prediction that is not finite, and the largest reported."""
_CHUNK = 2**20


def evaluate(
    surrogate: Surrogate,
    trajectories: Iterable[Trajectory],
    *,
    transitions: int | None = None,
    rollout: bool = False,
    coverage: bool = False,
    keep: Callable[[Scorecard], object] | None = None,
) -> Evaluation:
    """Measure the ensemble mean's normalised RMSE. Collective: each rank passes its own share.

    `transitions` caps those used of each trajectory, evenly spread. With no trajectory, all is 0.
    `coverage` checks any spread and bands too.
    """
    errors, drifts, simulations = [torch.zeros(0, 3)], [torch.zeros(0, 2)], 0
    dimensions = surrogate.problem.space.dimensions  # An archive's run has its level after them.
    labels, points = [torch.zeros(0, 2)], [torch.zeros(0, 1 + dimensions)]
    uncertain = surrogate.calibration or surrogate.ensemble.deviates
    pairs, reliability = [], Reliability(surrogate) if coverage and uncertain else None
    for runs in together(surrogate, trajectories):
        for run in runs:
            simulations += 1
            points.append(torch.tensor([[run.simulation, *run.unit[:dimensions]]]))
            for step in transitions_of(surrogate, run, spaced(surrogate, run, transitions)):
                errors.append(_one_step_errors(surrogate, step))
                pairs.append(pairs_of(surrogate, step))
                if reliability:
                    reliability.add(run, step)
                labels.append(torch.tensor([[run.simulation, time + 1] for time in step.times]))
        if rollout and not surrogate.ensemble.steady:
            drifts += [_rollout_errors(surrogate, step) for step in rollout_of(surrogate, runs)]
    paper, standardised, persistence = _gathered(errors).T
    if keep:
        keep(Scorecard(surrogate.step, np.c_[_gathered(labels), paper], _gathered(points)))
    times, drift = _gathered(drifts).T
    times = times.astype(int)
    return Evaluation(
        **_statistics(paper),  # type: ignore[arg-type]
        persistence=_statistics(persistence)["mean"],
        standardised=_statistics(standardised),
        rollout=(np.bincount(times, drift) / np.bincount(times)).tolist(),
        simulations=int(joined(torch.tensor([simulations])).sum()),
        quantities=quantity_errors(surrogate, pairs),
        uncertainty=reliability.result() if reliability else None,
        step=surrogate.step,
    )


def _one_step_errors(surrogate: Surrogate, step: Transitions) -> Tensor:
    """A row for each transition: the paper's metric, the standardised one, and persistence."""
    normalisation, shares = surrogate.ensemble.normalisation, surrogate.ensemble.shares(step.cloud)
    unchanged = normalisation.mean.expand_as(step.target) if step.before is None else step.before
    error, still, size, standard_size = (
        _channel_squares(frames, step.target, shares)
        for frames in (step.members, unchanged, torch.zeros(()), normalisation.mean)
    )
    variance = normalisation.scale.double().flatten() ** 2
    standard_size = (standard_size / variance).mean(1).clamp(min=QUIET**2)
    columns = (
        _normalised_rmse(surrogate, error, size),
        ((error / variance).mean(1) / standard_size).sqrt(),
        _normalised_rmse(surrogate, still, size),
    )
    return torch.stack(columns, dim=1).cpu()


def _rollout_errors(surrogate: Surrogate, step: Transitions) -> Tensor:
    """A row for each run: the step's number from 0, and the error there."""
    shares = surrogate.ensemble.shares(step.cloud)
    error, size = (
        _channel_squares(frames, step.target, shares) for frames in (step.members, torch.zeros(()))
    )
    errors = _normalised_rmse(surrogate, error, size).cpu()
    return torch.stack([torch.from_numpy(step.times).to(errors), errors], 1)


def _channel_squares(frames: Tensor, target: Tensor, shares: Tensor | None) -> Tensor:
    """(batch, channels): the mean square difference, in float64 and yet in little memory.

    `frames` may have a first axis of members, which are averaged.
    """
    members = frames if frames.ndim > target.ndim else frames.to(target).expand(1, *target.shape)
    width = max(1, _CHUNK * target.shape[-1] // target.numel())
    sums = target.new_zeros(target.shape[:2], dtype=torch.float64)
    for at in (slice(first, first + width) for first in range(0, target.shape[-1], width)):
        squares = (members[..., at].double().mean(0) - target[..., at]).square()
        sums += (squares if shares is None else squares * shares[..., at]).flatten(2).sum(2)
    return sums / target[0, 0].numel()


def _normalised_rmse(surrogate: Surrogate, error: Tensor, size: Tensor) -> Tensor:
    """In the solver's units. A target that is as good as zero counts as a typical one."""
    normalisation, size = surrogate.ensemble.normalisation, size.mean(1)
    typical = (normalisation.mean.double() ** 2 + normalisation.scale.double() ** 2).mean()
    return (error.mean(1) / torch.where(size > 1e-14 * typical, size, typical)).sqrt()


def _gathered(parts: list[Tensor]) -> Array:
    rows = torch.cat(parts).double().nan_to_num(BLOWN_UP).clamp(max=BLOWN_UP)
    return joined(rows).numpy()


def _statistics(errors: Array) -> dict[str, float]:
    errors = errors if len(errors) else np.zeros(1)
    return {
        "mean": float(errors.mean()),
        "std": float(errors.std()),
        "p99": float(np.quantile(errors, 0.99)),
        "max": float(errors.max()),
    }
