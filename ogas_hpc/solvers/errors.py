"""How a simulation ends badly."""

from ogas_hpc.domain import Failure


class SimulationError(Exception):
    """The simulation is over, for a known reason. Only a `lost` one is tried again."""

    def __init__(self, failure: Failure, detail: str) -> None:
        super().__init__(detail)
        self.failure, self.detail = failure, detail


def malformed(cause: str, fix: str) -> SimulationError:
    return SimulationError("shape", f"{cause}; {fix}")
