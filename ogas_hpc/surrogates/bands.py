"""Putting a calibrated band around a prediction, and saying whether it can be trusted."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, CampaignError, Parameter, Space
from ogas_hpc.surrogates.inputs import Request, units_of
from ogas_hpc.surrogates.prediction import Prediction
from ogas_hpc.uncertainty import BandWarning
from ogas_hpc.uncertainty.calibration import FIELD
from ogas_hpc.uncertainty.spread import deviation
from ogas_hpc.uncertainty.support import Support, traits

if TYPE_CHECKING:
    from ogas_hpc.surrogates.surrogate import Surrogate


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
            raise CampaignError("a band needs a level", "add one, such as 0.9")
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
        mean = torch.from_numpy(prediction.mean).view(cells)
        spread, scatter = (
            None if each is None else torch.from_numpy(each).view(cells)
            for each in (prediction.spread, prediction.scatter)
        )
        sizes = deviation(mean, spread, scatter)
        if self._band.quantity:
            value = np.asarray(prediction.quantities[self._wish.band])
            mean = torch.from_numpy(value)
            prediction = Prediction(value, None, quantities=prediction.quantities)
        ends = self._band(mean, sizes)
        lower, upper = (end.numpy().reshape(prediction.mean.shape) for end in ends)
        doubts = self._doubts(request)
        caveats = [self._shortfall] * bool(self._shortfall)
        caveats += [f"no guarantee: {cause}" for cause, rows in doubts.items() if rows.any()]
        if caveats:
            warnings.warn(". ".join(caveats), BandWarning, stacklevel=4)
        sure = ~np.any(list(doubts.values()), axis=0)
        guaranteed = sure if request.batched else bool(sure[0])
        return replace(prediction, lower=lower, upper=upper, guaranteed=guaranteed, caveats=caveats)

    def _doubts(self, request: Request) -> dict[str, Array]:
        """Each cause for doubt, and the rows that it applies to."""
        surrogate, cloud = self._surrogate, request.cloud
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


def traits_of(surrogate: Surrogate, request: Request) -> Tensor:
    normalisation, on_mesh = surrogate.ensemble.normalisation, surrogate.ensemble.on_mesh
    places = on_mesh.placement(request.cloud) if on_mesh else None
    parts = [
        traits(conditions, None if request.states is None else normalisation(start), places).cpu()
        for _, start, conditions in surrogate.pieces(request.units, request.states, request.clouds)
    ]
    return torch.cat(parts)


def _out_of_range(space: Space, points: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """Also parameters that the surrogate is not told: the state that they made is as unusual."""

    def outside(kind: Parameter, values: list[Any]) -> list[bool]:
        if (units := units_of(kind, values)) is not None:
            return list(np.abs(units - 0.5).max(1) > 0.5 + 1e-6)
        return [len(values) == 1 or outside(kind, [each])[0] for each in values]

    found = {}
    for name in dict.fromkeys(name for point in points for name in point):
        found[name] = rows = np.array([name in point for point in points])
        rows[rows.copy()] = outside(
            space.parameters[name], [each[name] for each in points if name in each]
        )
    return found
