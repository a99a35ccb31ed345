"""Points as rows of plain numbers in the solver's units, for files that hold only arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Choice, Integer, Parameter, Problem, Space


def told(problem: Problem) -> Space:
    """The parameters that the surrogate needs, in the order in which it takes them."""
    parameters = problem.space.parameters.items()
    return Space({name: kind for name, kind in parameters if name in problem.conditioning})


def numbers(space: Space, points: Sequence[Mapping[str, Any]]) -> Array:
    """A vector takes a column for each component, and a choice is the index of its option."""
    table = np.empty((len(points), space.dimensions))
    for name, kind, at in space.columns():
        values = [point[name] for point in points]
        values = list(map(kind.options.index, values)) if isinstance(kind, Choice) else values
        table[:, at] = np.reshape(values, (len(points), -1))
    return table


def described(space: Space) -> list[dict[str, Any]]:
    return [
        {"name": name, "column": at.start} | msgspec.to_builtins(kind)
        for name, kind, at in space.columns()
    ]


def conditions(problem: Problem, parameters: Tensor) -> Tensor:
    """`domain.levels.conditions_of` at the finest level, from such rows, in traceable torch."""
    parts = [_encoded(kind, parameters[:, at].double()) for _, kind, at in told(problem).columns()]
    finest = parameters.new_ones(parameters.shape[0], max(len(problem.levels) - 1, 0))
    return torch.cat([*parts, finest], 1).float() if parts else finest


def _encoded(kind: Parameter, values: Tensor) -> Tensor:
    if isinstance(kind, Choice):
        return (values == torch.arange(len(kind.options))).double()
    if isinstance(kind, Integer):
        return ((values - kind.low + 0.5).floor() + 0.5) / (kind.high - kind.low + 1)
    if kind.log:
        return (values / kind.low).log() / math.log(kind.high / kind.low)
    return (values - kind.low) / (kind.high - kind.low)
