"""A surrogate as one torch module: tensors in, tensors out, in the solver's units."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ogas_hpc.domain import Choice
from ogas_hpc.shipping import parameters
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.uncertainty.spread import deviation, summary
from ogas_hpc.uncertainty.support import Support, traits

BATCH, POINTS = "batch", "points"


class Portable(nn.Module):
    """With a `level` it also gives a band. With `steps` it rolls out."""

    def __init__(self, surrogate: Surrogate, level: float | None, steps: int | None) -> None:
        super().__init__()
        self.problem, self.steps = surrogate.problem, steps
        self.ensemble = copy.deepcopy(surrogate.ensemble)
        if self.ensemble.on_mesh:
            self.ensemble.on_mesh.traced = True
        self.differentiates = bool(self.problem.mesh and surrogate.laws.physics.divergence_free)
        self.features = surrogate.architecture.features
        self.weighted = bool(surrogate.laws.physics.conserved)
        self.band = self.support = None
        if level is not None and (calibration := surrogate.calibration):
            self.band = calibration.band(level, steps=steps)
            self.support = Support(calibration.support, rollout=bool(steps))

    def shapes(self) -> dict[str, tuple[int | str, ...]]:
        """The inputs, in order."""
        problem, shapes = self.problem, dict[str, tuple[int | str, ...]]()
        assert problem.shape is not None
        if columns := parameters.told(problem).dimensions:
            shapes["parameters"] = (BATCH, columns)
        if not self.ensemble.steady:
            shapes["state"] = (BATCH, *problem.shape, *[POINTS] * bool(problem.mesh))
        if problem.mesh:
            shapes["positions"] = (POINTS, problem.mesh.dimensions)
            if self.features:
                shapes["features"] = (POINTS, len(self.features))
            if self.weighted:
                shapes["weights"] = (POINTS,)
        return shapes

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        given = dict(zip(self.shapes(), inputs, strict=True))
        ensemble, normalisation = self.ensemble, self.ensemble.normalisation
        rows = given.get("parameters", given.get("state", torch.zeros(1))).shape[0]
        numbers = given.get("parameters", torch.zeros(rows, 0))
        conditions = parameters.conditions(self.problem, numbers)
        clouds = [self._cloud(given)] if self.problem.mesh else []
        start = given.get("state", normalisation.mean.expand(rows, *normalisation.mean.shape))
        frames = list(ensemble.forecast(start, conditions, self.steps or 1, clouds))
        mean, spread = summary(torch.stack(frames, 2) if self.steps else frames[0])
        standardised, scatter = normalisation(start), None
        if ensemble.scatter is not None and not self.steps:
            scatter = normalisation.scale * ensemble.scatter_of(standardised, conditions, *clouds)
        found = {"mean": mean, "spread": spread, "scatter": scatter}
        results = {name: each for name, each in found.items() if each is not None}
        if self.band is not None and self.support is not None:
            cells = 3 if self.steps else 2
            ends = self.band(mean.flatten(cells), deviation(mean, spread, scatter).flatten(cells))
            results["lower"], results["upper"] = (end.reshape(mean.shape) for end in ends)
            places = ensemble.on_mesh.placement(clouds[0]) if ensemble.on_mesh else None
            seen = traits(conditions, None if ensemble.steady else standardised, places)
            results["guaranteed"] = self.support(conditions, seen) & self._chosen(numbers)
        return results

    def _cloud(self, given: dict[str, Any]) -> Cloud:
        assert self.problem.mesh
        positions = given["positions"].T[None]
        ones = torch.ones_like(positions[:, 0])
        features = [
            given["features"].T[None, self.features.index(name)] if name in self.features else ones
            for name in self.problem.mesh.features
        ]
        table = torch.stack(features, 1) if features else positions[:, :0]
        weights = given["weights"][None] if self.weighted else ones
        return Cloud(positions, table, positions[:, :0], weights, ones)

    def _chosen(self, numbers: Tensor) -> Tensor:
        """Whether each choice is the index of an option."""
        known = torch.ones(numbers.shape[0], dtype=torch.bool)
        for _, kind, at in parameters.told(self.problem).columns():
            if isinstance(kind, Choice):
                known = known & (numbers[:, at] == torch.arange(len(kind.options))).any(1)
        return known
