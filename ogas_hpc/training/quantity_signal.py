"""An integrated quantity's error as the sampler's signal."""

import torch
from torch import Tensor

from ogas_hpc.domain import Batch
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.training.objective import Objective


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
