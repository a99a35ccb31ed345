"""The campaign file as a whole."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from ogas_hpc.config.base import Count, Positive, Seconds, Settings, Whole
from ogas_hpc.config.buffer import BufferSettings
from ogas_hpc.config.calibration import CalibrationSettings
from ogas_hpc.config.cluster import ClusterSettings, SolverResources
from ogas_hpc.config.data import REPLAY, DataSettings
from ogas_hpc.config.fidelity import FidelitySettings
from ogas_hpc.config.mesh import MeshSettings
from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.config.problem import ProblemSettings
from ogas_hpc.config.program import ProgramSettings
from ogas_hpc.config.quantities import QuantitySettings, with_kinds
from ogas_hpc.config.sampler import SamplerSettings
from ogas_hpc.config.space import ParameterSettings
from ogas_hpc.config.training import SurrogateSettings, TrainingSettings
from ogas_hpc.domain import Parameter


class Budget(Settings):
    simulations: Count = 400
    """Training simulations. Held-out ones come on top."""
    steps: Count = 1500
    """Gradient steps."""
    solver_time: Seconds | None = None
    """In place of `simulations`: the training simulations' measured time, times their cores."""


class ValidationSettings(Settings):
    simulations: Whole = 100
    """Held-out simulations, at Halton points. With levels or `budget.solver_time`, 20."""
    seed: Whole = 0
    """Fixes the held-out points, whatever the campaign's seed."""
    frames: Count | None = None
    """Built-in solvers: frames in a held-out simulation."""
    directory: str | None = None
    """Where the set is kept, to share it between campaigns. By default, in the campaign."""
    generated: Whole = 0
    """Size of a second set, drawn from the sampler's generator when training ends."""
    every_steps: Count | None = None
    """By default, ten times in a campaign."""
    patience_steps: Count | None = None
    """Finish early once the held-out error has not improved for this many steps."""
    patience_gpu_hours: Positive | None = None
    """The same, for this many GPU hours."""


class CheckpointSettings(Settings):
    every_steps: Count = 500
    """Steps between checkpoints."""
    every: Seconds = 900
    """Also after this long, if anything has moved."""
    keep: Annotated[int, Field(ge=2)] = 2
    """Checkpoints to keep: at least two, so that one survives damage to the other."""


def needs_ensemble(sampler: SamplerSettings) -> bool:
    """Whether the sampler goes by the disagreement between the surrogate's members."""
    return sampler.needs_surrogate or (sampler.adaptive and sampler.signal == "uncertainty")


class Campaign(Settings):
    file: str = ""
    """The campaign file's absolute path. The reader sets it: it is not a key."""
    seed: Whole = 0
    """Fixes the points and the first weights."""
    preset: str | None = None
    """Settings that lie under the file's own: `paper` has those of the OGAS paper."""
    problem: ProblemSettings
    program: ProgramSettings = ProgramSettings()
    space: dict[str, ParameterSettings] = Field(default_factory=dict)
    data: DataSettings = DataSettings()
    mesh: MeshSettings = MeshSettings()
    fidelity: FidelitySettings = FidelitySettings()
    budget: Budget = Budget()
    sampler: SamplerSettings = SamplerSettings()
    surrogate: SurrogateSettings = Field(SurrogateSettings(), validate_default=True)
    training: TrainingSettings = TrainingSettings()
    physics: PhysicsSettings = PhysicsSettings()
    quantities: Annotated[dict[str, QuantitySettings], BeforeValidator(with_kinds)] = Field(
        default_factory=dict
    )
    buffer: BufferSettings = BufferSettings()
    validation: ValidationSettings = Field(ValidationSettings(), validate_default=True)
    calibration: CalibrationSettings = CalibrationSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    cluster: ClusterSettings = ClusterSettings()

    @model_validator(mode="before")
    @classmethod
    def _default_solver(cls, given: Any) -> Any:
        """An archive stands in for a solver that is not named, and leaves nothing to steer."""
        match given:
            case {"data": {"replay": str()}}:
                problem, sampler = given.get("problem", {}), given.get("sampler", {})
                tables = isinstance(problem, dict) and isinstance(sampler, dict)
                if tables and problem.get("solver") in (None, REPLAY):
                    problem, sampler = problem | {"solver": REPLAY}, {"method": "uniform"} | sampler
                    return {**given, "problem": problem, "sampler": sampler}
        return given

    @model_validator(mode="before")
    @classmethod
    def _default_signal(cls, given: Any) -> Any:
        """The loss would steer towards noise, which no simulation cures."""
        match given:
            case {"surrogate": {"scatter": True}} if isinstance(given.get("sampler", {}), dict):
                return {**given, "sampler": {"signal": "uncertainty"} | given.get("sampler", {})}
        return given

    @field_validator("surrogate")
    @classmethod
    def _default_members(cls, given: SurrogateSettings, info: ValidationInfo) -> SurrogateSettings:
        sampler = info.data.get("sampler")
        if sampler and needs_ensemble(sampler) and "members" not in given.model_fields_set:
            return given.model_copy(update={"members": 2})
        return given

    @field_validator("validation")
    @classmethod
    def _default_size(cls, given: ValidationSettings, info: ValidationInfo) -> ValidationSettings:
        """Where runs are dear, the held-out set could cost more than the training."""
        match info.data:
            case {"problem": problem, "fidelity": fidelity, "budget": budget}:
                dear = problem.solver != REPLAY and (fidelity.levels or budget.solver_time)
                if dear and "simulations" not in given.model_fields_set:
                    return given.model_copy(update={"simulations": 20})
        return given

    @property
    def parameters(self) -> dict[str, Parameter]:
        """`[space]` in the domain's terms, in the file's order."""
        return {name: settings.parameter for name, settings in self.space.items()}

    @property
    def replay_only(self) -> bool:
        """Whether an archive takes the solver's place."""
        return bool(self.data.replay) and self.problem.solver == REPLAY

    @property
    def may_be_steady(self) -> bool:
        """An archive that has not been opened yet may be of either kind."""
        open_question = self.replay_only and "kind" not in self.problem.model_fields_set
        return open_question or self.problem.kind == "steady"

    @property
    def calibration_simulations(self) -> int:
        """An archive has none, unless some of its rows were set aside at submission."""
        if self.replay_only:
            return self.calibration.simulations or 0
        dear = self.fidelity.levels or self.budget.solver_time  # Then their number says little.
        return self.calibration.count(0 if dear else self.budget.simulations)

    @property
    def window(self) -> int:
        """Consecutive frames in a training sample."""
        return 1 if self.problem.kind == "steady" else self.training.unroll + 1

    @property
    def pools(self) -> dict[str, SolverResources]:
        """The sets of workers, by name. There is one, unless levels have resources of their own."""
        return self.fidelity.pools(self.cluster.solvers)

    @property
    def workers(self) -> int:
        return sum(pool.workers for pool in self.pools.values())

    @property
    def in_flight(self) -> int:
        """Simulations that run at once when all workers are busy."""
        return self.workers * self.problem.batch

    @property
    def slack(self) -> int:
        """Simulations by which solvers may run ahead of training."""
        return self.buffer.slack or max(self.budget.simulations // 20, 2 * self.in_flight)
