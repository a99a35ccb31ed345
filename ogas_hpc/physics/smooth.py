"""Point networks whose derivatives in space can be taken by autograd."""

from typing import Any

import torch
from torch import Tensor, nn

from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.domain import CampaignError, Problem
from ogas_hpc.physics.laws import channels


def smoothed(network: nn.Module, problem: Problem, physics: PhysicsSettings) -> nn.Module:
    if not (problem.mesh and (physics.divergence_free or physics.equation)):
        return network
    if not hasattr(network, "query"):
        raise CampaignError(
            "derivatives on a mesh need a model that can be asked at any one position",
            "use a built-in model, or make yours a PointNetwork",
            key="surrogate.model",
        )
    return Smooth(network, problem, physics)


class Smooth(nn.Module):
    """Asks a network by position alone.

    Features and states vary in space too, but in ways that autograd cannot see. So they reach
    what is differentiated only through the summary of the mesh.
    """

    def __init__(self, network: nn.Module, problem: Problem, physics: PhysicsSettings) -> None:
        super().__init__()
        assert problem.mesh and problem.shape
        self.network: Any = network
        self.dimensions = problem.mesh.dimensions
        self.velocity = channels(problem, physics.divergence_free)
        self.all_smooth = bool(physics.equation) or len(self.velocity) == problem.shape[0]

    def forward(self, x: Tensor, conditions: Tensor, nodes: Tensor) -> Tensor:
        return self.query(x, conditions, self.summarise(x, conditions, nodes))

    def summarise(self, x: Tensor, conditions: Tensor, nodes: Tensor) -> Any:
        # The mesh stays where it is, while the position that is asked about moves.
        return self.network.summarise(x.detach(), conditions, nodes)

    def query(self, x: Tensor, conditions: Tensor, summary: Any) -> Tensor:
        positions, others = x[:, : self.dimensions], x[:, self.dimensions :]
        learning = torch.is_grad_enabled()
        with torch.enable_grad():
            if not (learning and positions.requires_grad):
                positions = positions.detach().requires_grad_()
            blind = torch.cat([positions, torch.zeros_like(others)], 1)
            output: Tensor = self.network.query(blind, conditions, summary)
            velocity = _curl([output[:, c] for c in self.velocity], positions, learning)
        if others.shape[1] and not self.all_smooth:
            output = self.network.query(x, conditions, summary)
        fields = list(output.unbind(1))
        for c, component in zip(self.velocity, velocity, strict=True):
            fields[c] = component
        return torch.stack(fields, 1)


def _curl(vector: list[Tensor], positions: Tensor, learning: bool) -> list[Tensor]:
    """The curl of positions × vector: of a stream function in 2D, and a vector potential in 3D.

    Every divergence-free field in a star-shaped domain has such a potential. Unlike a free one,
    it turns and mirrors as it should if the vector does.
    """
    curl = [torch.zeros_like(component) for component in vector]
    for a, b in ((0, 1), (1, 2), (2, 0))[: len(vector) * (len(vector) - 1) // 2]:
        potential = positions[:, a] * vector[b] - positions[:, b] * vector[a]
        slopes = gradient(potential, positions, learning)
        curl[a], curl[b] = curl[a] - slopes[:, b], curl[b] + slopes[:, a]
    return curl


def gradient(values: Tensor, positions: Tensor, differentiable: bool = True) -> Tensor:
    """Each value depends on its own position only, so one backward pass gives all the slopes."""
    if not values.requires_grad:
        return torch.zeros_like(positions)
    (slopes,) = torch.autograd.grad(
        values.sum(), positions, retain_graph=True, create_graph=differentiable, allow_unused=True
    )
    return torch.zeros_like(positions) if slopes is None else slopes
