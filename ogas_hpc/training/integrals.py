"""Integrated quantities against the solver's: on held-out runs, and as a sampler's signal."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Batch, Trajectory
from ogas_hpc.domain.progress import QuantityErrors
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.normalisation import QUIET
from ogas_hpc.training.objective import Objective
from ogas_hpc.training.ranks import joined

_PAIRS = 200
_HUGE = 1e30


class Comparison:
    """Gathers the quantities of predicted frames and of true ones."""

    def __init__(self, surrogate: Surrogate) -> None:
        self._quantities = surrogate.quantities
        self._pairs = [torch.zeros(0, 2, len(self._quantities.names), dtype=torch.float64)]

    def add(self, trajectory: Trajectory, step: Any) -> None:
        """`step` holds some of the run's `Transitions`."""
        if not self._quantities:
            return
        moved = len(trajectory.meshes) > 1 and step.before is not None
        mesh = trajectory.meshes[step.times[0] + 1] if moved else step.cloud
        units = np.tile(trajectory.unit, (len(step.target), 1))
        frames = torch.stack([step.target, step.members.mean(0)])
        self._pairs.append(self._quantities.measure(frames, units, mesh).transpose(0, 1).cpu())

    def errors(self) -> dict[str, QuantityErrors]:
        """Collective."""
        if not self._quantities:
            return {}
        pairs = joined(torch.cat(self._pairs).nan_to_num(_HUGE).clamp(-_HUGE, _HUGE)).numpy()
        named = zip(self._quantities.names, pairs.T, strict=True)
        return {name: _errors(*pair) for name, pair in named} if len(pairs) else {}


def _errors(solver: Array, surrogate: Array) -> QuantityErrors:
    errors = np.abs(surrogate - solver)
    # A lift may pass through zero, where any error would be infinite beside it.
    relative = errors / np.maximum(np.abs(solver), QUIET * _rms(solver) or 1)
    shown = np.linspace(0, len(solver) - 1, min(len(solver), _PAIRS)).round().astype(int)
    return QuantityErrors(
        mean=float(relative.mean()),
        p99=float(np.quantile(relative, 0.99)),
        max=float(relative.max()),
        rmse=_rms(errors),
        solver=solver[shown].tolist(),
        surrogate=surrogate[shown].tolist(),
    )


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


class QuantitySignal:
    """Scores samples by the error of a quantity in their first predicted frame."""

    def __init__(self, objective: Objective, surrogate: Surrogate) -> None:
        self._objective, self._ensemble = objective, surrogate.ensemble
        self._quantity = surrogate.quantities.only(objective.signal)
        self._pieces: list[Tensor] = []

    @classmethod
    def of(cls, objective: Objective, surrogate: Surrogate) -> "QuantitySignal | None":
        return cls(objective, surrogate) if objective.by_quantity else None

    def keep(self) -> None:
        """Follows each piece of a batch. A CUDA graph would overwrite its predictions."""
        self._pieces.append(self._objective.first.clone())

    def score(self, scores: Tensor, batch: Batch | None, windows: Tensor) -> None:
        """Overwrite `scores`. On a mesh both sides use the drawn points, so their luck cancels."""
        predicted, self._pieces = torch.cat(self._pieces), []
        if batch is None or not (count := len(batch.units)):
            return
        target = windows[:count, 0 if self._ensemble.steady else 1]
        frames = torch.stack([target, self._ensemble.normalisation.undo(predicted[:count], target)])
        mesh = (batch.drawn.geometry, batch.drawn.nodes) if batch.drawn else ()
        true, found = self._quantity.measure(frames, batch.units, *mesh)
        scores[:count] = self._objective.across(found - true).abs()[:, 0]
