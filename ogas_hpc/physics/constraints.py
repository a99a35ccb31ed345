"""Corrections that make a step exact in some respect, whatever the network's weights."""

from typing import Any

import torch
from torch import Tensor, nn

from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.domain import Problem
from ogas_hpc.physics.lattice import Lattice
from ogas_hpc.physics.laws import channels


class Constraints(nn.Module):
    """Works on standardised frames, (..., channels, *grid) or (..., channels, points)."""

    kept: Tensor
    shares: Tensor
    """Each value's weight in a grid's total. Their mean is 1."""

    def __init__(self, problem: Problem, physics: PhysicsSettings) -> None:
        super().__init__()
        assert problem.shape is not None
        self.axes = max(1, len(problem.shape) - 1)
        self.conserved = channels(problem, physics.conserved)
        self.velocity = [] if problem.mesh else channels(problem, physics.divergence_free)
        self.curl = GridCurl(Lattice(problem, physics)) if self.velocity else None
        kept = torch.zeros(problem.shape[0], *[1] * self.axes)
        kept[self.conserved] = 1
        self.register_buffer("kept", kept, persistent=False)
        volumes = torch.ones(()) if problem.mesh else Lattice(problem, physics).volumes(kept)
        self.register_buffer("shares", volumes / volumes.mean(), persistent=False)

    @classmethod
    def of(cls, problem: Problem, physics: PhysicsSettings) -> "Constraints | None":
        needed = physics.conserved or (physics.divergence_free and not problem.mesh)
        return cls(problem, physics) if needed else None

    def forward(self, after: Tensor, before: Tensor, normalisation: Any, cloud: Any) -> Tensor:
        after = self.without_divergence(after, normalisation.mean, normalisation.scale)
        volumes = None if cloud is None else cloud.nodes * cloud.weights
        # Drawn points only estimate a total, and the estimate's noise would spoil the loss.
        if self.conserved and not (self.training and volumes is not None):
            after = after - self.kept * self.drift(after - before, volumes)
        return after

    def without_divergence(self, frames: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
        if self.curl is None:
            return frames
        fields = list(frames.unbind(-1 - self.axes))
        with torch.autocast(frames.device.type, enabled=False):
            velocity = self.curl([fields[c] * scale[c] + mean[c] for c in self.velocity])
        for c, component in zip(self.velocity, velocity, strict=True):
            fields[c] = (component - mean[c]) / scale[c]
        return torch.stack(fields, -1 - self.axes)

    def drift(self, change: Tensor, volumes: Tensor | None) -> Tensor:
        """The mean of each channel's change. Taking it away is the least correction there is."""
        if volumes is None:
            return (change * self.shares).mean(tuple(range(-self.axes, 0)), keepdim=True)
        shares = (volumes / volumes.sum(-1, keepdim=True))[:, None]
        return (change * shares).sum(-1, keepdim=True)


class GridCurl(nn.Module):
    """The curl of the stream function, or vector potential, that best fits a velocity.

    In the singular vectors of each axis's derivative, to differentiate is to multiply by a
    singular value, as it is in Fourier space. So one formula serves every kind of grid.
    """

    slopes: Tensor
    uniform: Tensor

    def __init__(self, lattice: Lattice) -> None:
        super().__init__()
        self.dimensions, slopes = lattice.dimensions, []
        for axis, (length, cells) in enumerate(
            zip(lattice.lengths, lattice.intervals, strict=True)
        ):
            left, values, right = torch.linalg.svd(lattice.divergence_matrix(axis))
            self.register_buffer(f"across_{axis}", left.T.float().contiguous(), persistent=False)
            self.register_buffer(f"along_{axis}", right.float().contiguous(), persistent=False)
            spacing = (1 if isinstance(length, str) else length) / cells  # Only ratios matter.
            slopes.append(torch.where(values > 1e-10, values, 0) / spacing)
        stacked = torch.stack(torch.meshgrid(*slopes, indexing="ij"))
        size = stacked.norm(dim=0)
        self.register_buffer("slopes", (stacked / size).nan_to_num().float(), persistent=False)
        self.register_buffer("uniform", (size == 0).float(), persistent=False)

    def forward(self, velocity: list[Tensor]) -> list[Tensor]:
        modes = [self._turned(part, own, False) for own, part in enumerate(velocity)]
        curl, slopes = [self.uniform * part for part in modes], self.slopes
        for a, b in ((0, 1), (1, 2), (2, 0))[: 1 if self.dimensions == 2 else 3]:
            potential = slopes[b] * modes[a] - slopes[a] * modes[b]
            curl[a], curl[b] = curl[a] + slopes[b] * potential, curl[b] - slopes[a] * potential
        return [self._turned(part, own, True) for own, part in enumerate(curl)]

    def _turned(self, component: Tensor, own: int, back: bool) -> Tensor:
        for axis in range(self.dimensions):
            basis = self.get_buffer(f"{'along' if axis == own else 'across'}_{axis}")
            # Each product takes the first of the grid's axes, and leaves it last.
            component = component.movedim(-self.dimensions, -1) @ (basis if back else basis.T)
        return component
