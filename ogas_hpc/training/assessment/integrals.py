"""Integrated quantities against the solver's, on held-out runs."""

from typing import Any

import numpy as np
import torch

from ogas_hpc.domain import Array, Trajectory
from ogas_hpc.domain.progress import QuantityErrors
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.normalisation import QUIET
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
        units = np.tile(trajectory.unit, (len(step.target), 1))
        frames = torch.stack([step.target, step.members.mean(0)])
        # A moving mesh is taken as it was before the step, which is all that a user has.
        self._pairs.append(
            self._quantities.measure(frames, units, step.cloud).transpose(0, 1).cpu()
        )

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
