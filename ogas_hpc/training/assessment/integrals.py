"""Integrated quantities against the solver's, on held-out runs."""

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array
from ogas_hpc.domain.progress import QuantityErrors
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.normalisation import QUIET
from ogas_hpc.training.assessment.held_out import Transitions
from ogas_hpc.training.ranks import joined
from ogas_hpc.uncertainty.spread import summary

_PAIRS = 200
_HUGE = 1e30


def pairs_of(surrogate: Surrogate, step: Transitions) -> Tensor:
    """(batch, 2, quantities): those of the true frames, and of the predicted ones."""
    if not (surrogate.quantities and step.request):
        return torch.zeros(len(step.target), 2, 0, dtype=torch.float64)
    frames = torch.stack([step.target, summary(step.members)[0]])
    # A moving mesh is taken as it was before the step, which is all that a user has.
    values = surrogate.quantities.measure(frames, step.request.units, step.cloud)
    return values.transpose(0, 1).cpu()


def quantity_errors(surrogate: Surrogate, pairs: list[Tensor]) -> dict[str, QuantityErrors]:
    """Collective."""
    if not (names := surrogate.quantities.names):
        return {}
    ours = torch.cat([torch.zeros(0, 2, len(names), dtype=torch.float64), *pairs])
    table = joined(ours.nan_to_num(_HUGE).clamp(-_HUGE, _HUGE)).numpy()
    named = zip(names, table.T, strict=True)
    return {name: _errors(*pair) for name, pair in named} if len(table) else {}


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
