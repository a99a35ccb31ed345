"""What a surrogate keeps of its calibration, and the bands that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn

from ogas_hpc.config.base import suggest
from ogas_hpc.domain import Array, CampaignError, State
from ogas_hpc.uncertainty import conformal
from ogas_hpc.uncertainty.yardstick import CONSTANT, Yardstick

FIELD, POINTWISE, ROLLOUT = "field", "pointwise", "rollout"


class Band(nn.Module):
    """Maps a mean and its deviation, ([batch,] [time,] channels, cells), to lower and upper."""

    error: Tensor
    deviation: Tensor
    factor: Tensor

    def __init__(self, yardstick: Yardstick, factor: Array, *, quantity: bool = False) -> None:
        """The mean of a `quantity` has no channels and no cells."""
        super().__init__()
        self.mix, self.quantity = yardstick.mix, quantity
        self.register_buffer("error", yardstick.error)
        self.register_buffer("deviation", yardstick.deviation)
        self.register_buffer("factor", torch.tensor(factor))

    def forward(self, mean: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
        yardstick = Yardstick(self.error, self.deviation, self.mix)
        unit = yardstick.overall(deviation) if self.quantity else yardstick(deviation)
        half = self.factor.to(mean.dtype) * unit
        # Where a prediction has blown up, nothing is known.
        lower, upper = mean - half, mean + half
        known = mean.isfinite() & half.isfinite()
        return torch.where(known, lower, -torch.inf), torch.where(known, upper, torch.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    step: int
    """Of the weights that it is true of."""
    errors: Array
    """(1 + time, channels): the yardstick for one step, then for each frame of a rollout."""
    deviations: Array
    mix: list[float]
    width: str
    """The default."""
    scores: dict[str, dict[str, Array]]
    """By width and band, with a row for each run. Pointwise ones have a column for each channel.

    A rollout's have the worst score up to each frame, and NaN past the run's end.
    """
    support: State
    """What `uncertainty.support.Support` is made of."""
    scale: float | None = None
    """The factor that makes the deviation fit the validation errors best, if there are both."""

    def state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def simulations(self) -> int:
        return len(self.scores[self.width][FIELD])

    def band(
        self, level: float, name: str = FIELD, width: str | None = None, steps: int | None = None
    ) -> Band:
        """`name` is "field", "pointwise" or a quantity. `steps` asks for a rollout's band."""
        factor = conformal.bound(self._scores(name, width, steps), level)
        factor = factor[:, None] if name == POINTWISE else factor
        quantity = name not in (FIELD, POINTWISE)
        return Band(self.yardstick(width, range(1, (steps or 0) + 1)), factor, quantity=quantity)

    def shortfall(
        self, level: float, name: str = FIELD, width: str | None = None, steps: int | None = None
    ) -> str:
        """Why that band is infinite, if it is."""
        scores, needed = self._scores(name, width, steps), conformal.needed(level)
        if len(scores) >= needed:
            finite = np.isfinite(conformal.bound(scores, level)).all()
            return (
                "" if finite else "the band is infinite: too many calibration predictions blew up"
            )
        start = f"the band is infinite: a level of {level} needs {needed} calibration simulations"
        if steps and self.simulations >= needed:
            reached = (~np.isnan(self.scores[self.width][ROLLOUT])).sum(0) >= needed
            return f"{start} of {steps} steps; they last for {reached.sum()}"
        return f"{start}, and there are {len(scores)}; resume with more calibration.simulations"

    def yardstick(self, width: str | None = None, times: Sequence[int] = ()) -> Yardstick:
        """For one step, or for these frames of a rollout, counted from 1."""
        rows = np.minimum(times, len(self.errors) - 1) if times else 0
        usual = (torch.tensor(each[rows])[..., None] for each in (self.errors, self.deviations))
        error, deviation = usual
        scaled = (width or self.width) == "scaled"
        return Yardstick(error, deviation, tuple(self.mix) if scaled else CONSTANT)

    def _scores(self, name: str, width: str | None, steps: int | None) -> Array:
        width = width or self.width
        if width == "scaled" and width not in self.scores:
            cause = "this surrogate has no spread to scale a band by"
            raise CampaignError(cause, "leave width out, or train several surrogate.members")
        if width not in self.scores:
            raise CampaignError(f"there is no width {width!r}", suggest(str(width), self.scores))
        bands = self.scores[width]
        if steps:
            if name != FIELD:
                raise CampaignError("a rollout's band is on the whole field", "leave band out")
            worst = bands[ROLLOUT][:, steps - 1 : steps].ravel()
            return worst[~np.isnan(worst)]
        if name == ROLLOUT:
            cause = "predict takes one step"
            raise CampaignError(cause, "use rollout(point, state, steps, level=...)")
        if name not in bands:
            known = [each for each in bands if each != ROLLOUT]
            raise CampaignError(f"there is no band {name!r}", suggest(str(name), known))
        return bands[name]
