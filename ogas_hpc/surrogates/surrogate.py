"""A surrogate as users see it: NumPy in, NumPy out, in the solver's units."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Unpack

import msgspec
import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, CampaignError, Geometry, Problem, State
from ogas_hpc.domain.levels import conditions_of
from ogas_hpc.physics import Laws, Quantities
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.surrogates.bands import Bander, Wish
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.surrogates.ensemble import Ensemble
from ogas_hpc.surrogates.inputs import Points, Request, States, checked_request
from ogas_hpc.surrogates.integrals import integrals, require_weights
from ogas_hpc.surrogates.mesh_inputs import MeshArguments
from ogas_hpc.surrogates.normalisation import mean_square
from ogas_hpc.uncertainty.calibration import FIELD, Calibration


@dataclass(frozen=True, eq=False)
class Prediction:
    mean: Array
    spread: Array | None
    """The standard deviation between members and dropout passes. None if there is only one."""
    scatter: Array | None = None
    """The standard deviation of the solver's own noise in one step, with `surrogate.scatter`."""
    lower: Array | None = None
    upper: Array | None = None
    guaranteed: Array | bool | None = None
    """With a `level`: whether each prediction is like those that were calibrated on."""
    caveat: str = ""
    """Why one is not, or why the band is infinite."""
    integrate: Callable[[Array], dict[str, Array]] = field(
        default=lambda _: {}, repr=False, kw_only=True
    )

    @cached_property
    def quantities(self) -> dict[str, Array]:
        """The campaign's `[quantities]` of `mean`, each ([batch,] [time])."""
        return self.integrate(self.mean)


class Surrogate:
    def __init__(self, problem: Problem, architecture: Architecture, device: torch.device) -> None:
        assert problem.shape is not None
        self.problem, self.architecture, self.device = problem, architecture, device
        self.shape = problem.shape
        self.ensemble = Ensemble(problem, architecture).to(device).eval()
        self.laws = Laws.model_validate(architecture.laws)
        self.quantities = Quantities(problem, self.laws)
        self.step = 0
        self._calibration: Calibration | None = None

    @property
    def calibration(self) -> Calibration | None:
        """None until training has ended, and again once it goes on."""
        kept = self._calibration
        return kept if kept and kept.step == self.step else None

    @calibration.setter
    def calibration(self, calibration: Calibration | None) -> None:
        self._calibration = calibration

    def predict(
        self,
        point: Points,
        state: States | None = None,
        *,
        level: float | None = None,
        band: str = FIELD,
        width: str | None = None,
        **mesh: Unpack[MeshArguments],
    ) -> Prediction:
        """The frame after `state`, or a steady problem's field.

        A list of points, an array of states, or both, give a batch, on one mesh if any.
        With a `level`, `lower` and `upper` hold the whole field at that rate. `band` may instead
        be "pointwise" or a quantity's name, and `width` "constant" or "scaled".
        """
        return self.answer(self.request(point, state, mesh), Wish(level, band, width))

    def rollout(
        self,
        point: Points,
        state: States,
        steps: int,
        *,
        level: float | None = None,
        width: str | None = None,
        **mesh: Unpack[MeshArguments],
    ) -> Prediction:
        """The `steps` frames after `state`, as ([batch,] time, channels, *grid).

        With a `level`, `lower` and `upper` hold all of them at that rate.
        """
        if self.ensemble.steady:
            raise CampaignError("a steady problem has no time to roll out", "use predict(point)")
        if not isinstance(steps, int | np.integer) or steps < 1:
            raise CampaignError(f"steps is {steps!r}", "give a whole number, 1 or more")
        return self.answer(self.request(point, state, mesh), Wish(level, FIELD, width, steps))

    def answer(self, request: Request, wish: Wish) -> Prediction:
        bander = None if wish.is_plain() else Bander(self, wish)
        prediction = self._forecast(request, wish.steps or 1, slice(None) if wish.steps else 0)
        if self.ensemble.scatter is not None and not wish.steps:
            prediction = replace(prediction, scatter=self._scatter(request))
        return bander(prediction, request) if bander else prediction

    def disagreement(self, units: Array, states: Array | None, steps: int) -> Array:
        """Each point's variance between members, standardised, averaged over a rollout."""
        steps = 1 if self.ensemble.steady else steps
        scores = np.zeros(len(units))
        for rows, _, members in self.unroll(units, states, steps):
            variance = mean_square(members - members.mean(0), len(self.shape)).mean(0)
            # Members that blow up disagree as much as any can.
            scores[rows] += variance.nan_to_num(1e30, 1e30).cpu().numpy() / steps
        return scores

    def forecast(
        self, units: Array, states: Array | None, steps: int, clouds: Sequence[Cloud] = ()
    ) -> Iterator[tuple[slice, int, Tensor]]:
        """`unroll`, in the solver's units."""
        for rows, time, members in self.unroll(units, states, steps, clouds):
            yield rows, time, self.ensemble.normalisation.undo(members, self._start(states, rows))

    @torch.no_grad()
    def unroll(
        self, units: Array, states: Array | None, steps: int, clouds: Sequence[Cloud] = ()
    ) -> Iterator[tuple[slice, int, Tensor]]:
        """Yield rows, a time, and the members' standardised predictions, in bounded memory."""
        ensemble = self.ensemble.eval() if self.ensemble.training else self.ensemble
        conditions = torch.from_numpy(self.conditions(units)).to(self.device)
        size = self.rows_at_once(clouds[0].nodes.shape[1:] if clouds else self.shape[1:])
        for first in range(0, len(units), size):
            rows = slice(first, min(first + size, len(units)))
            start = ensemble.normalisation(self._start(states, rows))
            for time, members in enumerate(ensemble.unroll(start, conditions[rows], steps, clouds)):
                yield rows, time, members

    def rows_at_once(self, grid: Sequence[int]) -> int:
        return max(1, (2**16 if self.device.type == "cpu" else 2**21) // math.prod(grid))

    def clouds(self, meshes: Sequence[Geometry]) -> list[Cloud]:
        return [Cloud.of(mesh, self.device) for mesh in meshes]

    def conditions(self, units: Array) -> Array:
        return conditions_of(self.problem, units)

    def state(self) -> State:
        return {
            "problem": msgspec.json.encode(self.problem).decode(),
            "architecture": msgspec.json.encode(self.architecture).decode(),
            "step": self.step,
            "calibration": self.calibration and self.calibration.state(),
            "weights": {name: copied(value) for name, value in self.ensemble.state_dict().items()},
        }

    def restore(self, state: State) -> None:
        weights = {name: torch.tensor(value) for name, value in state["weights"].items()}
        try:
            self.ensemble.load_state_dict(weights)
        except RuntimeError as error:
            raise CampaignError(
                f"the saved weights do not fit {self.architecture.model}: {error}",
                "use the model as it was when the campaign ran",
                key="surrogate.model",
            ) from error
        self.step, saved = state["step"], state.get("calibration")
        self.calibration = Calibration(**saved) if saved else None

    def request(self, point: Points, state: States | None, mesh: MeshArguments) -> Request:
        request = checked_request(self.problem, self.ensemble.on_mesh, point, state, mesh)
        if self.laws.physics.conserved:
            require_weights(self.ensemble, request)
        return request

    def _start(self, states: Array | None, rows: slice) -> Tensor:
        if states is None or self.ensemble.steady:
            mean = self.ensemble.normalisation.mean
            return mean.expand(rows.stop - rows.start, *mean.shape)
        return torch.from_numpy(np.array(states[rows], np.float32)).to(self.device)

    @torch.no_grad()
    def _scatter(self, request: Request) -> Array:
        normalisation, size = self.ensemble.normalisation, self.rows_at_once(request.shape[1:])
        conditions = torch.from_numpy(self.conditions(request.units)).to(self.device)
        scatter = np.empty((len(conditions), *request.shape), np.float32)
        for first in range(0, len(conditions), size):
            rows = slice(first, min(first + size, len(conditions)))
            start = normalisation(self._start(request.states, rows))
            found = self.ensemble.scatter_of(start, conditions[rows], *request.clouds)
            scatter[rows] = copied(normalisation.scale * found[..., -request.shape[-1] :])
        return scatter if request.batched else scatter[0]

    def _forecast(self, request: Request, steps: int, time: int | slice) -> Prediction:
        units, states, clouds = request.units, request.states, request.clouds
        mean = np.empty((len(units), steps, *request.shape), np.float32)
        spread = np.empty_like(mean) if self.ensemble.size > 1 else None
        for rows, at, members in self.forecast(units, states, steps, clouds):
            members = members[..., -request.shape[-1] :]
            if spread is None:
                mean[rows, at] = members[0].cpu().numpy()
            else:
                mean[rows, at] = members.double().mean(0).cpu().numpy()
                spread[rows, at] = members.double().std(0).cpu().numpy()
        wanted = (slice(None) if request.batched else 0, time)
        integrate = partial(integrals, self.quantities, self.ensemble, request)
        return Prediction(
            mean[wanted], None if spread is None else spread[wanted], integrate=integrate
        )


def copied(tensor: Tensor) -> Array:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()
