"""The `[calibration]` table."""

from ogas_hpc.config.base import Settings, Whole

_FEWEST, _MOST = 20, 100
"""By default. A band at 95 % needs 19."""


class CalibrationSettings(Settings):
    simulations: Whole | None = None
    """Further simulations, at random points, that give predictions their bands. By default a
    quarter of the budget, from 20 to 100. 0 means no bands."""

    def count(self, budget: int) -> int:
        usual = min(max(budget // 4, _FEWEST), _MOST)
        return usual if self.simulations is None else self.simulations
