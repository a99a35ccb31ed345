"""By how much a surrogate misses held-out runs, when it is asked as a user would ask it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Trajectory
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.bands import Wish, deviation_of
from ogas_hpc.training.assessment import held_out

_SOME = 8


class Miss(NamedTuple):
    """Frames are (batch, channels, cells), in the solver's units."""

    error: Tensor
    deviation: Tensor
    parts: tuple[Array | None, ...] = ()
    """The spread and the scatter, which make up the deviation."""
    quantities: Tensor = torch.zeros(0, 0)
    """(batch, quantities): their errors."""


def one_step(surrogate: Surrogate, run: Trajectory, times: Array) -> Iterator[Miss]:
    for _, request, truth in held_out.requests(surrogate, run, times):
        prediction = surrogate.answer(request, Wish())
        frames = torch.from_numpy(np.stack([prediction.mean, truth]))
        values = torch.zeros(2, len(truth), 0)
        if surrogate.quantities:
            on_device, cloud = frames.to(surrogate.device), next(iter(request.clouds), None)
            values = surrogate.quantities.measure(on_device, request.units, cloud).cpu()
        yield Miss(
            (frames[0] - frames[1]).abs().flatten(2),
            deviation_of(prediction).flatten(2),
            (prediction.spread, prediction.scatter),
            (values[0] - values[1]).abs(),
        )


def some_steps(surrogate: Surrogate, runs: Iterable[Trajectory]) -> Iterator[Miss]:
    """A few transitions of each run, at times that differ from run to run."""
    for run in runs:
        times = held_out.spaced(surrogate, run, _SOME, shift=run.simulation * 0.618 % 1)
        yield from one_step(surrogate, run, times)


def rollouts(surrogate: Surrogate, runs: Iterable[Trajectory]) -> Iterator[Iterator[Miss]]:
    """For a few runs at a time, the miss at each step from their first frames."""
    for group in held_out.together(surrogate, runs):
        yield map(_miss, held_out.rollout_of(surrogate, group))


def _miss(step: held_out.Transitions) -> Miss:
    members, truth = step.members.double().flatten(3), step.target.flatten(2)
    spread = members.std(0).float() if len(members) > 1 else torch.zeros_like(truth)
    return Miss((members.mean(0).float() - truth).abs().cpu(), spread.cpu())
