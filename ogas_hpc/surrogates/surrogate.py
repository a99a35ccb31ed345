"""A surrogate as users see it: NumPy in, NumPy out, in the solver's units."""

import math
from collections.abc import Iterator, Sequence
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
from ogas_hpc.surrogates.integrals import Integrals, require_weights
from ogas_hpc.surrogates.mesh_inputs import MeshArguments
from ogas_hpc.surrogates.normalisation import mean_square
from ogas_hpc.surrogates.prediction import Prediction
from ogas_hpc.uncertainty.calibration import FIELD, Calibration
from ogas_hpc.uncertainty.spread import summary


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
        _keep_freed_memory()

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
        prediction = self._forecast(request, wish.steps)
        return bander(prediction, request) if bander else prediction

    @torch.no_grad()
    def disagreement(self, units: Array, states: Array | None, steps: int) -> Array:
        """Each point's variance between members, standardised, averaged over a rollout."""
        steps = 1 if self.ensemble.steady else steps
        ensemble, scores = self.ensemble, np.zeros(len(units))
        for rows, start, conditions in self.pieces(units, states):
            for members in ensemble.unroll(ensemble.normalisation(start), conditions, steps):
                variance = mean_square(members - members.mean(0), len(self.shape)).mean(0)
                # Members that blow up disagree as much as any can.
                scores[rows] += variance.nan_to_num(1e30, 1e30).cpu().numpy() / steps
        return scores

    @torch.no_grad()
    def forecast(
        self, units: Array, states: Array | None, steps: int, clouds: Sequence[Cloud] = ()
    ) -> Iterator[tuple[slice, int, Tensor]]:
        """Yield rows, a time, and the members' predictions."""
        for rows, start, conditions in self.pieces(units, states, clouds):
            for time, members in enumerate(
                self.ensemble.forecast(start, conditions, steps, clouds)
            ):
                yield rows, time, members

    @torch.no_grad()
    def scatter(self, request: Request) -> Array:
        normalisation = self.ensemble.normalisation
        scatter = np.empty((len(request.units), *request.shape), np.float32)
        for rows, start, conditions in self.pieces(request.units, request.states, request.clouds):
            found = self.ensemble.scatter_of(normalisation(start), conditions, request.cloud)
            scatter[rows] = (normalisation.scale * found[..., -request.shape[-1] :]).cpu().numpy()
        return scatter

    def pieces(
        self, units: Array, states: Array | None, clouds: Sequence[Cloud] = ()
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield a few rows at a time, and their starts and conditions on the device."""
        if self.ensemble.training:
            self.ensemble.eval()
        conditions = torch.from_numpy(self.conditions(units)).to(self.device)
        size = self.rows_at_once(clouds[0].nodes.shape[1:] if clouds else self.shape[1:])
        if whole := len(units) // size:  # Share out the rest, which would not be worth a call.
            size = math.ceil(len(units) / whole)
        for rows in (slice(first, first + size) for first in range(0, len(units), size)):
            if states is None or self.ensemble.steady:
                mean = self.ensemble.normalisation.mean
                start = mean.expand(len(units[rows]), *mean.shape)
            else:
                start = torch.from_numpy(np.array(states[rows], np.float32))
            yield rows, start.to(self.device), conditions[rows]

    def rows_at_once(self, grid: Sequence[int]) -> int:
        """On a CPU, enough to outweigh calling each layer, but few enough to stay in cache."""
        on_cpu = 2**15 if self.problem.mesh else 2**17  # Point networks are wider.
        return max(1, (on_cpu if self.device.type == "cpu" else 2**21) // math.prod(grid))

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

    def _forecast(self, request: Request, steps: int | None) -> Prediction:
        units, count = request.units, steps or 1
        mean = np.empty((len(units), count, *request.shape), np.float32)
        spread = np.empty_like(mean) if self.ensemble.size > 1 else None
        for rows, time, members in self.forecast(units, request.states, count, request.clouds):
            found = summary(members[..., -request.shape[-1] :])
            for whole, part in zip((mean, spread), found, strict=True):
                if whole is not None and part is not None:
                    whole[rows, time] = part.cpu().numpy()
        wanted = (slice(None) if request.batched else 0, slice(None) if steps else 0)
        scatter = None if steps or self.ensemble.scatter is None else self.scatter(request)
        return Prediction(
            mean[wanted],
            None if spread is None else spread[wanted],
            None if scatter is None else scatter[wanted[0]],
            quantities=Integrals(self.quantities, self.ensemble, request, mean[wanted]),
        )


def copied(tensor: Tensor) -> Array:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()


def _keep_freed_memory() -> None:
    """Or each layer's result may be faulted in anew, page by page, which costs up to a fifth.

    glibc holds on to twice the largest block, below 32 MiB, that was ever freed: see mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)
