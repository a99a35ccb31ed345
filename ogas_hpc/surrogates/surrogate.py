"""A surrogate as users see it: NumPy in, NumPy out, in the solver's units."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec
import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, CampaignError, Problem, State
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.surrogates.ensemble import Ensemble
from ogas_hpc.surrogates.inputs import States, checked_states, checked_unit
from ogas_hpc.surrogates.normalisation import mean_square

Points: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Prediction:
    mean: Array
    spread: Array | None
    """The standard deviation between members. None if there is only one."""


class Surrogate:
    def __init__(self, problem: Problem, architecture: Architecture, device: torch.device) -> None:
        assert problem.shape is not None
        self.problem, self.architecture, self.device = problem, architecture, device
        self.shape = problem.shape
        self.ensemble = Ensemble(problem, architecture).to(device).eval()
        self.step = 0

    def predict(self, point: Points, state: States | None = None) -> Prediction:
        """The frame after `state`, or a steady problem's field.

        A list of points, an array of states, or both, give a batch.
        """
        return self._forecast(point, state, 1, time=0)

    def rollout(self, point: Points, state: States, steps: int) -> Prediction:
        """The `steps` frames after `state`, as ([batch,] time, channels, *grid)."""
        if self.ensemble.steady:
            raise CampaignError("a steady problem has no time to roll out", "use predict(point)")
        if not isinstance(steps, int | np.integer) or steps < 1:
            raise CampaignError(f"steps is {steps!r}", "give a whole number, 1 or more")
        return self._forecast(point, state, steps, time=slice(None))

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
        self, units: Array, states: Array | None, steps: int
    ) -> Iterator[tuple[slice, int, Tensor]]:
        """`unroll`, in the solver's units."""
        normalisation = self.ensemble.normalisation
        for rows, time, members in self.unroll(units, states, steps):
            # Adding the change to the start spares the start a round trip's rounding.
            start = self._start(states, rows)
            yield rows, time, start + (members - normalisation(start)) * normalisation.scale

    @torch.no_grad()
    def unroll(
        self, units: Array, states: Array | None, steps: int
    ) -> Iterator[tuple[slice, int, Tensor]]:
        """Yield rows, a time, and the members' standardised predictions, in bounded memory."""
        self.ensemble.eval()
        conditions = torch.from_numpy(self.conditions(units)).to(self.device)
        cells = 2**15 if self.device.type == "cpu" else 2**21
        size = max(1, cells // math.prod(self.shape[1:]))
        for first in range(0, len(units), size):
            rows = slice(first, min(first + size, len(units)))
            start = self.ensemble.normalisation(self._start(states, rows))
            for time, members in enumerate(self.ensemble.unroll(start, conditions[rows], steps)):
                yield rows, time, members

    def conditions(self, units: Array) -> Array:
        return self.problem.space.features(units, self.problem.conditioning)

    def state(self) -> State:
        return {
            "problem": msgspec.json.encode(self.problem).decode(),
            "architecture": msgspec.json.encode(self.architecture).decode(),
            "step": self.step,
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
        self.step = state["step"]

    def _start(self, states: Array | None, rows: slice) -> Tensor:
        if states is None or self.ensemble.steady:
            return self.ensemble.normalisation.mean.expand(rows.stop - rows.start, *self.shape)
        return torch.from_numpy(np.array(states[rows], np.float32)).to(self.device)

    def _forecast(
        self, point: Points, state: States | None, steps: int, time: int | slice
    ) -> Prediction:
        units = np.array(
            [checked_unit(self.problem, each) for each in point]
            if isinstance(point, list | tuple)
            else checked_unit(self.problem, point)
        )
        states = checked_states(self.problem, state)
        batches = {units.shape[:-1], () if states is None else states.shape[: -len(self.shape)]}
        if isinstance(point, list | tuple) and not point:
            raise CampaignError("the list of points is empty", "give at least one point")
        if len(batches - {()}) > 1:
            raise CampaignError(
                f"there are {len(units)} points and {len(np.asarray(states))} states",
                "give as many of each, or one point, or one state",
            )
        batch = max(batches)
        count = math.prod(batch)
        units = np.broadcast_to(units, (count, units.shape[-1]))
        if states is not None:
            states = np.broadcast_to(states, (count, *self.shape))
        mean = np.empty((count, steps, *self.shape), np.float32)
        spread = np.empty_like(mean) if self.architecture.members > 1 else None
        for rows, at, members in self.forecast(units, states, steps):
            mean[rows, at] = members.double().mean(0).cpu().numpy()
            if spread is not None:
                spread[rows, at] = members.double().std(0).cpu().numpy()
        wanted = (slice(None) if batch else 0, time)
        return Prediction(mean[wanted], None if spread is None else spread[wanted])


def copied(tensor: Tensor) -> Array:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()
