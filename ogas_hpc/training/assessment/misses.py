"""By how much a surrogate misses held-out runs, when it is asked as a user would ask it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ogas_hpc.domain import Array, Trajectory
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.training.assessment import held_out
from ogas_hpc.uncertainty.spread import deviation, summary


class Miss(NamedTuple):
    """Frames are (batch, channels, cells), in the solver's units."""

    error: Tensor
    deviation: Tensor
    parts: tuple[Tensor | None, Tensor | None]
    """The spread and the scatter, which make up the deviation."""


def miss_of(
    surrogate: Surrogate, step: held_out.Transitions, rows: Array | slice = slice(None)
) -> Miss:
    mean, spread = summary(step.members[:, rows].flatten(3))
    error, scatter = (mean - step.target[rows].flatten(2)).abs().cpu(), None
    if (asked := step.request) and surrogate.ensemble.scatter is not None:
        states = None if asked.states is None else asked.states[rows]
        found = surrogate.scatter(replace(asked, units=asked.units[rows], states=states))
        scatter = torch.from_numpy(found).flatten(2)
    spread = None if spread is None else spread.cpu()
    return Miss(error, deviation(error, spread, scatter), (spread, scatter))


def some_steps(surrogate: Surrogate, runs: Iterable[Trajectory]) -> Iterator[Miss]:
    for run in runs:
        for step in held_out.transitions_of(surrogate, run, held_out.few(surrogate, run)):
            yield miss_of(surrogate, step)


def rollouts(surrogate: Surrogate, runs: Iterable[Trajectory]) -> Iterator[Iterator[Miss]]:
    """For a few runs at a time, the miss at each step from their first frames."""
    for group in held_out.together(surrogate, runs):
        yield map(partial(miss_of, surrogate), held_out.rollout_of(surrogate, group))
