"""The `[mesh]` table."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ogas_hpc.config.base import Count, Settings, Share, refusal


class MeshSettings(Settings):
    points: Count = 1024
    """Points drawn from a run for one training sample."""
    measure: Literal["volume", "node"] = "volume"
    """What losses and errors average over: the frames' weights, or every point alike."""
    draw: Literal["both", "node", "volume"] = "both"
    """Draw every point alike, by its weight, or half and half. The loss makes up for it."""
    favour: dict[str, Share] = Field(default_factory=dict)
    """The share of the drawn points that is set aside for a region, as in `{ wall = 0.3 }`."""
    keep: Count | None = None
    """The most points of a training run that go to the buffer. By default, as many as let it hold
    64 runs."""

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if sum(self.favour.values()) >= 1:
            raise refusal("the favoured regions take all the points", "give them under 1 in all")
        if self.keep and self.keep < self.points:
            cause = f"{self.points} points are drawn from the {self.keep} that are kept"
            raise refusal(cause, "make keep at least as large as points")
        return self
