"""A surrogate as torch sees it: networks that step standardised frames."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ogas_hpc.domain import Problem
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.surrogates.layers import coordinates
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.normalisation import Normalisation


class Ensemble(nn.Module):
    coordinates: Tensor

    def __init__(self, problem: Problem, architecture: Architecture) -> None:
        super().__init__()
        layout = Layout.of(problem)
        self.steady = problem.kind == "steady"
        self.members = nn.ModuleList(
            architecture.build(layout) for _ in range(architecture.members)
        )
        self.normalisation = Normalisation((layout.outputs, *layout.grid))
        if self.steady:
            places = coordinates(layout.grid, layout.periodic)
            self.register_buffer("coordinates", places, persistent=False)

    def forward(self, states: Tensor, conditions: Tensor) -> Tensor:
        """Step each member's own states, (members, batch, *shape). Steady members ignore them."""
        if self.steady:
            places = self.coordinates.expand(len(conditions), *self.coordinates.shape)
            return torch.stack([member(places, conditions) for member in self.members]).float()
        # With no gradient through it, a still channel stays exactly still while the data do.
        states = torch.where(self.normalisation.still, states.detach(), states)
        changes = [
            member(state, conditions) for member, state in zip(self.members, states, strict=True)
        ]
        return states + self.normalisation.increment * torch.stack(changes).float()

    def unroll(self, start: Tensor, conditions: Tensor, steps: int) -> Iterator[Tensor]:
        states = start.expand(len(self.members), *start.shape)
        for _ in range(steps):
            states = self(states, conditions)
            yield states
