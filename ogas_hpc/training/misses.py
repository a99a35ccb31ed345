"""By how much a surrogate misses held-out runs, when it is asked as a user would ask it."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Trajectory
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.bands import Wish, deviation_of
from ogas_hpc.surrogates.inputs import Request

_BATCH_BYTES = 2**27
_SOME = 8


class Miss(NamedTuple):
    """Frames are (batch, channels, cells), in the solver's units."""

    error: Tensor
    deviation: Tensor
    parts: tuple[Array | None, ...] = ()
    """The spread and the scatter, which make up the deviation."""
    quantities: Tensor = torch.zeros(0, 0)
    """(batch, quantities): their errors."""


def transitions(surrogate: Surrogate, run: Trajectory) -> int:
    return 1 if surrogate.ensemble.steady else len(run.frames) - 1


def request_at(surrogate: Surrogate, run: Trajectory, times: Sequence[int]) -> Request:
    """For the frames after `times`. They share the first one's mesh."""
    steady, meshes = surrogate.ensemble.steady, run.meshes
    mesh = meshes[-1:] if steady or len(meshes) == 1 else meshes[times[0] : times[0] + 1]
    states = None if steady else np.stack([run.frames[time] for time in times])
    units = np.tile(run.unit, (len(times), 1))
    return Request(units, states, surrogate.clouds(mesh), run.frames.shape[1:], True)


def one_step(surrogate: Surrogate, run: Trajectory, *times: int) -> Miss:
    request = request_at(surrogate, run, times)
    prediction = surrogate.answer(request, Wish())
    targets = [len(run.frames) - 1] if surrogate.ensemble.steady else [time + 1 for time in times]
    frames = torch.from_numpy(np.stack([prediction.mean, [run.frames[time] for time in targets]]))
    values = torch.zeros(2, len(times), 0)
    if surrogate.quantities:
        on_device, cloud = frames.to(surrogate.device), next(iter(request.clouds), None)
        values = surrogate.quantities.measure(on_device, request.units, cloud).cpu()
    return Miss(
        (frames[0] - frames[1]).abs().flatten(2),
        deviation_of(prediction).flatten(2),
        (prediction.spread, prediction.scatter),
        (values[0] - values[1]).abs(),
    )


def some_steps(surrogate: Surrogate, runs: Iterable[Trajectory]) -> Iterator[Miss]:
    """A few transitions of each run, one from each part of it."""
    for run in runs:
        count = transitions(surrogate, run)
        used = min(count, _SOME)
        shift = run.simulation * 0.618 % 1
        times = [int((part + shift) * count / used) for part in range(used)]
        size = 1 if run.meshes else surrogate.rows_at_once(run.frames.shape[2:])
        for first in range(0, used, size):
            yield one_step(surrogate, run, *times[first : first + size])


def rollouts(surrogate: Surrogate, runs: Iterable[Trajectory]) -> Iterator[Iterator[Miss]]:
    """For a few runs at a time, the miss at each step from their first frames."""
    for _, alike in itertools.groupby(runs, lambda run: run.frames.shape):
        for first in alike:
            shape = first.frames.shape
            size = min(surrogate.rows_at_once(shape[2:]), _BATCH_BYTES // (4 * math.prod(shape)))
            others = itertools.islice(alike, 0 if first.meshes else max(size - 1, 0))  # noqa: B031
            if shape[0] > 1:
                yield _rollout(surrogate, [first, *others])


def _rollout(surrogate: Surrogate, runs: list[Trajectory]) -> Iterator[Miss]:
    def frames(time: int) -> Array:
        return np.stack([run.frames[time] for run in runs])

    # A user cannot know where a moving mesh will go, so this stays on the first one too.
    units, clouds = np.stack([run.unit for run in runs]), surrogate.clouds(runs[0].meshes[:1])
    for _, time, members in surrogate.forecast(units, frames(0), len(runs[0].frames) - 1, clouds):
        members = members.double().flatten(3)
        truth = torch.from_numpy(frames(time + 1)).flatten(2)
        error = (members.mean(0).float().cpu() - truth).abs()
        yield Miss(error, members.std(0).float().cpu() if len(members) > 1 else 0 * truth)
