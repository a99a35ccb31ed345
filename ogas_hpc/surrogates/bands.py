"""Putting a calibrated band around a prediction, and saying whether it can be trusted."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, CampaignError, Space
from ogas_hpc.surrogates.inputs import Request
from ogas_hpc.uncertainty import BandWarning
from ogas_hpc.uncertainty.calibration import FIELD
from ogas_hpc.uncertainty.support import Support, traits

if TYPE_CHECKING:
    from ogas_hpc.surrogates.surrogate import Prediction, Surrogate


class Wish(NamedTuple):
    level: float | None = None
    band: str = FIELD
    width: str | None = None
    steps: int | None = None
    """None for one step, which is not a rollout of one."""

    def is_plain(self) -> bool:
        return self[:3] == Wish()[:3]


class Bander:
    """Made before predicting, so that a bad wish costs nothing."""

    def __init__(self, surrogate: Surrogate, wish: Wish) -> None:
        if wish.level is None:
            raise CampaignError("a band needs a level", "add one, such as level=0.9")
        if not (calibration := surrogate.calibration):
            raise CampaignError(
                f"the surrogate of step {surrogate.step:,} is not calibrated: that is the last "
                "thing that a campaign does, and further training undoes it",
                "let the campaign finish, or resume it; if it has no calibration simulations, "
                "resume it with --set calibration.simulations=100",
            )
        self._surrogate, self._wish = surrogate, wish
        self._band = calibration.band(wish.level, *wish[1:])
        self._shortfall = calibration.shortfall(wish.level, *wish[1:])
        self._support = Support(calibration.support, rollout=bool(wish.steps))

    def __call__(self, prediction: Prediction, request: Request) -> Prediction:
        cells = (*prediction.mean.shape[: 1 - len(request.shape)], -1)
        deviation = deviation_of(prediction).reshape(cells)
        if self._band.quantity:
            found = prediction.quantities
            value = np.asarray(found[self._wish.band])
            prediction = type(prediction)(value, None, integrate=lambda _: found)
        mean = torch.from_numpy(prediction.mean)
        ends = self._band(mean if self._band.quantity else mean.reshape(cells), deviation)
        lower, upper = (end.reshape(mean.shape).numpy() for end in ends)
        doubts = self._doubts(request)
        causes = [f"no guarantee: {cause}" for cause, rows in doubts.items() if rows.any()]
        if caveat := ". ".join(filter(None, [self._shortfall, *causes])):
            warnings.warn(caveat, BandWarning, stacklevel=4)
        sure = ~np.any(list(doubts.values()), axis=0)
        guaranteed = sure if request.batched else bool(sure[0])
        return replace(prediction, lower=lower, upper=upper, guaranteed=guaranteed, caveat=caveat)

    def _doubts(self, request: Request) -> dict[str, Array]:
        """Each cause for doubt, and the rows that it applies to."""
        surrogate, cloud = self._surrogate, request.clouds[0] if request.clouds else None
        conditions = torch.from_numpy(surrogate.conditions(request.units))
        doubts = {
            f"{name} is outside its range": np.broadcast_to(rows, len(conditions))
            for name, rows in _out_of_range(surrogate.problem.space, request.points).items()
        }
        excluded = self._support.spans(conditions) & ~self._support.permits(conditions)
        doubts["problem.constraint leaves out this part of the space"] = excluded.numpy()
        if cloud is not None and cloud.nodes.shape[1] != request.shape[-1]:
            everywhere = np.ones(len(conditions), bool)
            return doubts | {"it was calibrated on meshes' own points, not on `at`": everywhere}
        given = ["state"] * (request.states is not None) + ["mesh"] * (cloud is not None)
        known = "the first frames" if self._wish.steps else "those"
        unlike = f"the {' or '.join(given)} is unlike {known} that it was calibrated on"
        return doubts | {unlike: ~self._support.knows(traits_of(surrogate, request)).numpy()}


def deviation_of(prediction: Prediction) -> Tensor:
    """Spread and scatter together."""
    spread, scatter = prediction.spread, prediction.scatter
    if spread is not None and scatter is not None:
        return torch.from_numpy(np.hypot(spread, scatter))
    either = scatter if spread is None else spread
    zeros = torch.zeros(()).expand(prediction.mean.shape)
    return zeros if either is None else torch.from_numpy(either)


def traits_of(surrogate: Surrogate, request: Request) -> Tensor:
    normalisation, on_mesh = surrogate.ensemble.normalisation, surrogate.ensemble.on_mesh
    places = on_mesh.placement(request.clouds[0]) if on_mesh else None
    size, parts = surrogate.rows_at_once(request.shape[1:]), []
    for rows in (slice(first, first + size) for first in range(0, len(request.units), size)):
        blank, start = torch.zeros(len(request.units[rows]), 0, device=surrogate.device), None
        if request.states is not None:
            start = normalisation(torch.tensor(request.states[rows].copy(), device=blank.device))
        parts.append(traits(blank, start, places).cpu())
    return torch.cat(parts)


def _out_of_range(space: Space, points: Sequence[Mapping[str, Any]]) -> dict[str, list[bool]]:
    """Also parameters that the surrogate is not told: the state that they made is as unusual."""

    def outside(name: str, value: object) -> bool:
        try:
            with np.errstate(all="ignore"):
                return not (np.abs(space.parameters[name].unit(value) - 0.5) <= 0.5 + 1e-6).all()
        except (TypeError, ValueError):
            return True

    named = dict.fromkeys(name for point in points for name in point)
    return {name: [name in each and outside(name, each[name]) for each in points] for name in named}
