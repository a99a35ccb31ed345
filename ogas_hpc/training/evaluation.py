"""A surrogate's error on held-out simulations."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Evaluation, Trajectory
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.surrogates.normalisation import QUIET
from ogas_hpc.training.integrals import Comparison
from ogas_hpc.training.ranks import joined

BLOWN_UP = 1e12
"""The error of a prediction that is not finite, and the largest reported."""
_CHUNK = 2**20
_TOGETHER = 2**24
"""Values in the runs that are rolled out as one batch."""


class Transitions(NamedTuple):
    """Some predicted steps of one run, in the solver's units."""

    times: Array
    before: Tensor | None
    """None for a steady problem."""
    members: Tensor
    """(members, batch, *shape)"""
    target: Tensor
    cloud: Cloud | None


def evaluate(
    surrogate: Surrogate,
    trajectories: Iterable[Trajectory],
    *,
    transitions: int | None = None,
    rollout: bool = False,
    keep: Callable[[Scorecard], object] | None = None,
) -> Evaluation:
    """Measure the ensemble mean's normalised RMSE. Collective: each rank passes its own share.

    `transitions` caps those used of each trajectory, evenly spread. With no trajectory, all is 0.
    """
    errors, drifts, simulations = [torch.zeros(0, 3)], [torch.zeros(0, 2)], 0
    dimensions = surrogate.problem.space.dimensions  # An archive's run has its level after them.
    labels, points = [torch.zeros(0, 2)], [torch.zeros(0, 1 + dimensions)]
    comparison = Comparison(surrogate)
    together: list[Trajectory] = []
    for trajectory in trajectories:
        simulations += 1
        points.append(torch.tensor([[trajectory.simulation, *trajectory.unit[:dimensions]]]))
        for step in transitions_of(surrogate, trajectory, transitions):
            errors.append(_one_step_errors(surrogate, step))
            comparison.add(trajectory, step)
            labels.append(torch.tensor([[trajectory.simulation, time + 1] for time in step.times]))
        if rollout and not surrogate.ensemble.steady:
            if together and not _has_room(surrogate, together, trajectory):
                drifts.append(_rollout_errors(surrogate, together))
                together = []
            together.append(trajectory)
    if together:
        drifts.append(_rollout_errors(surrogate, together))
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
        quantities=comparison.errors(),
        step=surrogate.step,
    )


def transitions_of(
    surrogate: Surrogate, trajectory: Trajectory, most: int | None = None
) -> Iterator[Transitions]:
    """Predict each of a held-out run's frames from the one before, a few at a time."""
    frames, meshes, steady = trajectory.frames, trajectory.meshes, surrogate.ensemble.steady
    count = 1 if steady else len(frames) - 1
    used = min(count, most or count)
    times = ((np.arange(used) + 0.5) * count / max(used, 1)).astype(int)
    size = 1 if len(meshes) > 1 else surrogate.rows_at_once(frames.shape[2:])
    clouds = surrogate.clouds(meshes[:1])
    for piece in (times[first : first + size] for first in range(0, used, size)):
        if len(meshes) > 1:
            clouds = surrogate.clouds([meshes[-1 if steady else piece[0]]])
        states = None if steady else _picked(frames, piece)
        units = np.tile(trajectory.unit, (len(piece), 1))
        [(_, _, members)] = surrogate.forecast(units, states, 1, clouds)
        before = None if states is None else _tensor(surrogate, states)
        target = _tensor(surrogate, _picked(frames, [len(frames) - 1] if steady else piece + 1))
        yield Transitions(piece, before, members, target, clouds[0] if clouds else None)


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


def _has_room(surrogate: Surrogate, together: list[Trajectory], another: Trajectory) -> bool:
    """Whether one more run can join a rollout. Runs on meshes go alone."""
    shape = together[0].frames.shape
    most = min(surrogate.rows_at_once(shape[2:]), _TOGETHER // math.prod(shape))
    return not another.meshes and another.frames.shape == shape and len(together) < most


def _rollout_errors(surrogate: Surrogate, runs: list[Trajectory]) -> Tensor:
    """A row for each frame after a run's first: its number from 0, and the error there."""

    def frames(time: int) -> Array:
        return np.concatenate([_picked(run.frames, [time]) for run in runs])

    steps, clouds = len(runs[0].frames) - 1, surrogate.clouds(runs[0].meshes[:1])
    errors = torch.zeros(steps, len(runs), 2, dtype=torch.float64, device=surrogate.device)
    units = np.stack([run.unit for run in runs])
    # A user's rollout cannot know how the mesh will move, so this one stays on the first too.
    shares = surrogate.ensemble.shares(clouds[0] if clouds else None)
    for _, time, members in surrogate.forecast(units, frames(0), steps, clouds):
        target = _tensor(surrogate, frames(time + 1))
        error, size = (
            _channel_squares(each, target, shares) for each in (members, torch.zeros(()))
        )
        errors[time, :, 0], errors[time, :, 1] = time, _normalised_rmse(surrogate, error, size)
    return errors.flatten(0, 1).cpu()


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


def _picked(frames: Array, times: Iterable[int]) -> Array:
    """A big mesh's frames are still on disk, and are read one by one."""
    return np.stack([np.asarray(frames[time]) for time in times])


def _tensor(surrogate: Surrogate, frames: Array) -> Tensor:
    return torch.from_numpy(frames).to(surrogate.device)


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
