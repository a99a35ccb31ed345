"""What a campaign declares about its physics. A surrogate keeps a copy."""

from typing import Any

from pydantic import Field

from ogas_hpc.config import Campaign
from ogas_hpc.config.base import Settings
from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.config.quantities import QuantitySettings
from ogas_hpc.domain import Problem


class Laws(Settings):
    physics: PhysicsSettings = PhysicsSettings()
    quantities: dict[str, QuantitySettings] = Field(default_factory=dict)

    @staticmethod
    def declared(campaign: Campaign) -> dict[str, Any]:
        """As JSON, which `model_validate` reads."""
        return campaign.model_dump(mode="json", include={"physics", "quantities"})


def channels(problem: Problem, names: list[str]) -> list[int]:
    return [problem.channels.index(name) for name in names]
