"""What a declared symmetry asks of a network's inputs and outputs."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.domain import Problem
from ogas_hpc.physics.laws import channels

Vectors = tuple[tuple[int, ...], ...]


def centred(positions: Tensor, nodes: Tensor) -> Tensor:
    """Positions, (batch, dimensions, points), relative to the mean of their mesh's."""
    shares = (nodes.double() / nodes.sum(-1, keepdim=True))[:, None]
    centres = (positions.detach() * shares).sum(-1, keepdim=True)
    return (positions - centres).to(positions.dtype)


def field_vectors(problem: Problem, physics: PhysicsSettings) -> Vectors:
    named = (vector for vector in physics.vectors if isinstance(vector, list))
    return tuple(tuple(channels(problem, vector)) for vector in named)


def feature_vectors(problem: Problem, physics: PhysicsSettings, inputs: Sequence[str]) -> Vectors:
    """Their rows among positions and features. `inputs` are the features that the network gets."""
    axes = problem.mesh.dimensions if problem.mesh else 0
    named = (name for name in physics.vectors if isinstance(name, str))
    vectors = ([f"{name}_{axis}" for axis in range(axes)] for name in named)
    used = (vector for vector in vectors if set(vector) <= set(inputs))
    return tuple(tuple(axes + inputs.index(name) for name in vector) for vector in used)


def vector_channels(
    problem: Problem, physics: PhysicsSettings, inputs: Sequence[str]
) -> tuple[Vectors, Vectors]:
    """The vectors among a network's inputs, and among its outputs."""
    outputs, first = field_vectors(problem, physics), problem.mesh.dimensions if problem.mesh else 0
    state = (tuple(first + len(inputs) + c for c in vector) for vector in outputs)
    features = feature_vectors(problem, physics, inputs)
    return (*features, *(() if problem.kind == "steady" else state)), outputs


def make_isotropic(
    vectors: Iterable[Sequence[int]],
    mean: Tensor,
    scale: Tensor,
    increment: Tensor | None = None,
    *,
    turning: bool,
) -> None:
    """Give a vector's components one scale and, if it turns, no offset. In place."""
    for rows in map(list, vectors):
        empty = (mean[rows] == 0) & (
            scale[rows] == 1
        )  # A channel of zeros, whose scale is made up.
        sizes = torch.where(empty, 0, scale[rows]).double()
        change = None if increment is None else _rms(increment[rows] * sizes)
        common = _rms(torch.hypot(sizes, mean[rows] * turning))
        if common > 0:
            scale[rows] = common
            if increment is not None and change:
                increment[rows] = change / common
        if turning:
            mean[rows] = 0


def _rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
