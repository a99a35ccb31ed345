"""Putting held-out runs to a surrogate, as a user would, and a bounded batch at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Trajectory
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.surrogates.inputs import Request

_TOGETHER = 2**24
"""Values in the runs that are rolled out as one batch."""


class Transitions(NamedTuple):
    """Some predicted steps, in the solver's units."""

    times: Array
    before: Tensor | None
    """None for a steady problem, and in a rollout."""
    members: Tensor
    """(members, batch, *shape)"""
    target: Tensor
    cloud: Cloud | None
    request: Request | None = None
    """What was asked, unless this is a step of a rollout."""


def count(surrogate: Surrogate, run: Trajectory) -> int:
    """The run's transitions. A steady one has its last frame to predict."""
    return 1 if surrogate.ensemble.steady else len(run.frames) - 1


def spaced(
    surrogate: Surrogate, run: Trajectory, most: int | None = None, shift: float = 0.5
) -> Array:
    """The time of a transition from each part of the run."""
    every = count(surrogate, run)
    used = min(every, most or every)
    return ((np.arange(used) + shift) * every / max(used, 1)).astype(int)


def few(surrogate: Surrogate, run: Trajectory) -> Array:
    """The times of a few transitions, which differ from run to run."""
    return spaced(surrogate, run, 8, shift=run.simulation * 0.618 % 1)


def requests(
    surrogate: Surrogate, run: Trajectory, times: Array
) -> Iterator[tuple[Array, Request, Array]]:
    """Yield some of the times, the request for the frames after them, and those frames."""
    frames, meshes, steady = run.frames, run.meshes, surrogate.ensemble.steady
    size = 1 if len(meshes) > 1 else surrogate.rows_at_once(frames.shape[2:])
    clouds = surrogate.clouds(meshes[:1])
    for piece in (times[first : first + size] for first in range(0, len(times), size)):
        if len(meshes) > 1:
            clouds = surrogate.clouds([meshes[-1 if steady else piece[0]]])
        states = None if steady else _picked(frames, piece)
        request = Request(
            np.tile(run.unit, (len(piece), 1)), states, clouds, frames.shape[1:], True
        )
        yield piece, request, _picked(frames, [len(frames) - 1] if steady else piece + 1)


def transitions_of(
    surrogate: Surrogate, run: Trajectory, times: Array | None = None
) -> Iterator[Transitions]:
    """Predict the frame after each of these times, or else all."""
    every = spaced(surrogate, run) if times is None else times
    for some, request, truth in requests(surrogate, run, every):
        [(_, _, members)] = surrogate.forecast(request.units, request.states, 1, request.clouds)
        before = None if request.states is None else _tensor(surrogate, request.states)
        yield Transitions(some, before, members, _tensor(surrogate, truth), request.cloud, request)


def together(surrogate: Surrogate, runs: Iterable[Trajectory]) -> Iterator[list[Trajectory]]:
    """Groups that can be rolled out as one batch. Runs on meshes go alone."""
    for shape, alike in itertools.groupby(runs, lambda run: run.frames.shape):
        size = min(surrogate.rows_at_once(shape[2:]), _TOGETHER // math.prod(shape))
        others = 0 if surrogate.problem.mesh else max(size - 1, 0)
        for first in alike:
            yield [first, *itertools.islice(alike, others)]  # noqa: B031


def rollout_of(surrogate: Surrogate, runs: Sequence[Trajectory]) -> Iterator[Transitions]:
    """Each step from the first frames of runs that go together."""

    def frames(time: int) -> Array:
        return np.stack([run.frames[time] for run in runs])

    # A user cannot know where a moving mesh will go, so this stays on the first one too.
    units, clouds = np.stack([run.unit for run in runs]), surrogate.clouds(runs[0].meshes[:1])
    for _, time, members in surrogate.forecast(units, frames(0), len(runs[0].frames) - 1, clouds):
        times, target = np.full(len(runs), time), _tensor(surrogate, frames(time + 1))
        yield Transitions(times, None, members, target, next(iter(clouds), None))


def _picked(frames: Array, times: Iterable[int]) -> Array:
    """A big mesh's frames are still on disk, and are read one by one."""
    return np.stack([frames[time] for time in times])


def _tensor(surrogate: Surrogate, frames: Array) -> Tensor:
    return torch.from_numpy(frames).to(surrogate.device)
