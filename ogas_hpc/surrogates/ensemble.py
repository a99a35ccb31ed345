"""A surrogate as torch sees it: networks that step standardised frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from ogas_hpc.domain import Problem
from ogas_hpc.physics import Laws
from ogas_hpc.physics.constraints import Constraints
from ogas_hpc.physics.smooth import smoothed
from ogas_hpc.physics.symmetry import vector_channels
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.surrogates.cloud import Cloud, Placement
from ogas_hpc.surrogates.layers import coordinates
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.levels import levelled
from ogas_hpc.surrogates.meshes import OnMesh
from ogas_hpc.surrogates.normalisation import Normalisation
from ogas_hpc.surrogates.points.network import Across, alone
from ogas_hpc.uncertainty import dropout, scatter


class Ensemble(nn.Module):
    coordinates: Tensor

    def __init__(self, problem: Problem, architecture: Architecture) -> None:
        super().__init__()
        layout = Layout.of(problem, len(architecture.features))
        physics = Laws.model_validate(architecture.laws).physics
        inputs, outputs = vector_channels(problem, physics, architecture.features)
        layout = replace(layout, vector_inputs=inputs, vector_outputs=outputs)
        self.constraints = Constraints.of(problem, physics)
        self.steady, self.measure = problem.kind == "steady", architecture.measure
        levels = architecture.fidelity, len(problem.levels)
        self.members = nn.ModuleList(
            smoothed(levelled(architecture.build, layout, *levels), problem, physics)
            for _ in range(architecture.members)
        )
        self.passes = dropout.PASSES if architecture.dropout else 1
        for member in self.members if architecture.dropout else ():
            dropout.switch_on(member, architecture.dropout)
        scalars = replace(layout, vector_outputs=())
        self.scatter = architecture.build(scalars) if architecture.scatter else None
        self.normalisation = Normalisation((layout.outputs, *layout.grid))
        self.on_mesh: OnMesh | None = None
        if problem.mesh:
            placement = Placement(problem.mesh, architecture.features, bool(physics.symmetry))
            self.on_mesh = OnMesh(placement, architecture.reads_mesh)
        elif self.steady:
            places = coordinates(layout.grid, layout.periodic)
            self.register_buffer("coordinates", places, persistent=False)

    @property
    def size(self) -> int:
        """Predictions that make up a mean: each member gives one for each dropout pass."""
        return len(self.members) * self.passes

    @property
    def deviates(self) -> bool:
        """Whether it predicts a spread or a scatter."""
        return self.size > 1 or self.scatter is not None

    def networks(self) -> nn.ModuleList:
        return nn.ModuleList([*self.members, *([] if self.scatter is None else [self.scatter])])

    def forward(self, states: Tensor, conditions: Tensor, cloud: Cloud | None = None) -> Tensor:
        """Step each member's own states, (members, batch, *shape). Steady members ignore them."""
        if states.requires_grad:
            # With no gradient through it, a still channel stays exactly still while the data do.
            states = torch.where(self.normalisation.still, states.detach(), states)
        pairs = zip(
            dropout.in_turn(self.members, len(states) // len(self.members)), states, strict=True
        )
        outputs = [self._run(member, state, conditions, cloud) for member, state in pairs]
        stacked = torch.stack(outputs).float()
        after = stacked if self.steady else states.addcmul(self.normalisation.increment, stacked)
        if self.constraints is not None:
            after = self.constraints(after, states, self.normalisation, cloud)
        return after

    def unroll(
        self, start: Tensor, conditions: Tensor, steps: int, clouds: Sequence[Cloud] = ()
    ) -> Iterator[Tensor]:
        """`clouds` are the mesh before each step. The last one stays."""
        states = start.expand(self.size, *start.shape)
        for time in range(steps):
            states = self(
                states, conditions, clouds[min(time, len(clouds) - 1)] if clouds else None
            )
            yield states

    def forecast(
        self, start: Tensor, conditions: Tensor, steps: int, clouds: Sequence[Cloud] = ()
    ) -> Iterator[Tensor]:
        """`unroll`, from and to the solver's units."""
        standardised = self.normalisation(start)
        for members in self.unroll(standardised, conditions, steps, clouds):
            yield self.normalisation.undo(members, start, standardised)

    def scatter_of(self, state: Tensor, conditions: Tensor, cloud: Cloud | None = None) -> Tensor:
        """The standardised deviation of the data, one step from `state`."""
        assert self.scatter is not None
        output = self._run(self.scatter, state, conditions, cloud)
        return scatter.deviation(output, self.normalisation.increment)

    def shares(self, cloud: Cloud | None, across: Across = alone) -> Tensor | None:
        """The weights of an error's average. A grid's cells count alike."""
        return None if cloud is None else cloud.shares(self.measure, across)

    def _run(
        self, member: nn.Module, state: Tensor, conditions: Tensor, cloud: Cloud | None
    ) -> Tensor:
        if self.on_mesh is not None:
            given = None if self.steady else state
            return cast(Tensor, self.on_mesh(member, given, conditions, cloud))
        x = (
            self.coordinates.expand(state.shape[0], *self.coordinates.shape)
            if self.steady
            else state
        )
        return cast(Tensor, member(x, conditions))
