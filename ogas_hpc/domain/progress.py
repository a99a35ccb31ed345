"""What a campaign says about itself."""

from typing import Literal, TypeAlias

from msgspec import Struct, field

from ogas_hpc.domain.uncertainty import Uncertainty

Role: TypeAlias = Literal["solvers", "trainer", "sampler"]
CampaignState: TypeAlias = Literal[
    "pending", "running", "finished", "interrupted", "cancelled", "failed"
]


class Counts(Struct, kw_only=True):
    done: int = 0
    failed: int = 0
    running: int = 0
    budget: int = 0


class Spending(Counts, kw_only=True):
    """One level's training simulations. Under a budget of solver time, `budget` is an estimate."""

    seconds: float = 0.0
    """Measured solver time, times the cores of a worker."""


class Fill(Struct, frozen=True, kw_only=True):
    """How full a buffer is."""

    bytes: int = 0
    capacity: int = 0
    windows: int = 0
    unseen: int = 0
    blocked: bool = False
    """A solver waits for room that only training can make."""


class QuantityErrors(Struct, frozen=True, kw_only=True):
    """An integrated quantity's errors, relative to the solver's values but for `rmse`."""

    mean: float
    p99: float
    max: float
    rmse: float
    solver: list[float]
    """Some of the values, beside the surrogate's."""
    surrogate: list[float]


class Evaluation(Struct, frozen=True, kw_only=True):
    """Statistics of the normalised RMSE over held-out transitions."""

    mean: float
    std: float
    p99: float
    max: float
    persistence: float
    """The mean for predicting no change or, for a steady problem, the mean field."""
    standardised: dict[str, float]
    """The four statistics again, on fields standardised per channel."""
    rollout: list[float] = []
    """Mean error after 1, 2, ... predicted steps from each first frame."""
    quantities: dict[str, QuantityErrors] = {}
    uncertainty: Uncertainty | None = None
    """In a campaign's last evaluation, if the surrogate has a spread or bands."""
    simulations: int = 0
    failed: int = 0
    step: int = 0

    def statistic(self, name: str, standardised: bool) -> float:
        return self.standardised[name] if standardised else float(getattr(self, name))

    @property
    def flattered(self) -> bool:
        """Whether an offset, or one large channel, makes the error in the solver's units small."""
        return self.standardised.get("mean", 0) > 3 * self.mean


class Status(Struct, kw_only=True):
    state: CampaignState = "pending"
    reason: str = ""
    """Why the campaign stopped or, while it runs, why nothing moves."""
    log: str = ""
    """The end of the log that explains a failure."""
    step: int = 0
    steps: int = 0
    transport: str = ""
    sampler_transport: str = ""
    simulations: Counts = field(default_factory=Counts)
    held_out: Counts = field(default_factory=Counts)
    levels: dict[str, Spending] = {}
    """Cheapest first. With a budget of solver time and no levels, there is one with no name."""
    workers: int = 0
    buffer: Fill = field(default_factory=Fill)
    loss: float | None = None
    evaluation: Evaluation | None = None
    cpu_hours: float = 0.0
    gpu_hours: float = 0.0
    seconds_left: float | None = None
    updated: float = 0.0

    @property
    def ended(self) -> bool:
        """Whether nothing more will happen without a resume."""
        return self.state not in ("pending", "running")
