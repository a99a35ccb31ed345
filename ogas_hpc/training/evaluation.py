"""A surrogate's error on held-out simulations."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Evaluation, Trajectory
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.normalisation import mean_square, relative_error
from ogas_hpc.training.ranks import joined

BLOWN_UP = 1e12
"""The error of a prediction that is not finite, and the largest reported."""


def evaluate(
    surrogate: Surrogate,
    trajectories: Iterable[Trajectory],
    *,
    transitions: int | None = None,
    rollout: bool = False,
) -> Evaluation:
    """Measure the ensemble mean's normalised RMSE. Collective: each rank passes its own share.

    `transitions` caps those used of each trajectory, evenly spread. With no trajectory, all is 0.
    """
    errors, drifts, simulations = [torch.zeros(0, 3)], [torch.zeros(0, 2)], 0
    for trajectory in trajectories:
        simulations += 1
        errors.append(_one_step_errors(surrogate, trajectory, transitions))
        if rollout and not surrogate.ensemble.steady:
            drifts.append(_rollout_errors(surrogate, trajectory))
    paper, standardised, persistence = _gathered(errors).T
    times, drift = _gathered(drifts).T
    times = times.astype(int)
    return Evaluation(
        **_statistics(paper),  # type: ignore[arg-type]
        persistence=_statistics(persistence)["mean"],
        standardised=_statistics(standardised),
        rollout=(np.bincount(times, drift) / np.bincount(times)).tolist(),
        simulations=int(joined(torch.tensor([simulations])).sum()),
        step=surrogate.step,
    )


def _one_step_errors(surrogate: Surrogate, trajectory: Trajectory, most: int | None) -> Tensor:
    """A row for each transition: the paper's metric, the standardised one, and persistence."""
    frames, normalisation = trajectory.frames, surrogate.ensemble.normalisation
    if surrogate.ensemble.steady:
        states, targets = None, frames[-1:]
    else:
        count = len(frames) - 1
        used = min(count, most or count)
        times = ((np.arange(used) + 0.5) * count / max(used, 1)).astype(int)
        states, targets = frames[times], frames[times + 1]
    units = np.tile(trajectory.unit, (len(targets), 1))
    errors = [torch.zeros(0, 3)]
    for rows, _, members in surrogate.forecast(units, states, 1):
        target, mean = _tensor(surrogate, targets[rows]), members.double().mean(0)
        unchanged = normalisation.mean if states is None else _tensor(surrogate, states[rows])
        columns = (
            _normalised_rmse(surrogate, mean, target),
            relative_error(normalisation(mean), normalisation(target), target.ndim - 1),
            _normalised_rmse(surrogate, unchanged, target),
        )
        errors.append(torch.stack(columns, dim=1).cpu())
    return torch.cat(errors)


def _rollout_errors(surrogate: Surrogate, trajectory: Trajectory) -> Tensor:
    """A row for each frame after the first: its number from 0, and the error there."""
    frames = trajectory.frames
    errors = torch.zeros(len(frames) - 1, 2, dtype=torch.float64, device=surrogate.device)
    for _, time, members in surrogate.forecast(trajectory.unit[None], frames[:1], len(errors)):
        errors[time, 0] = time
        target = _tensor(surrogate, frames[time + 1 : time + 2])
        errors[time, 1:] = _normalised_rmse(surrogate, members.double().mean(0), target)
    return errors.cpu()


def _normalised_rmse(surrogate: Surrogate, prediction: Tensor, target: Tensor) -> Tensor:
    """In the solver's units. A target that is as good as zero counts as a typical one."""
    normalisation, axes = surrogate.ensemble.normalisation, target.ndim - 1
    typical = (normalisation.mean.double() ** 2 + normalisation.scale.double() ** 2).mean()
    size = mean_square(target, axes)
    size = torch.where(size > 1e-14 * typical, size, typical)
    return (mean_square(prediction - target, axes) / size).sqrt()


def _tensor(surrogate: Surrogate, frames: Array) -> Tensor:
    return torch.tensor(frames, device=surrogate.device).double()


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
