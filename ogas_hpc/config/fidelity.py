"""The `[fidelity]` table."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ogas_hpc.config.base import Count, Reference, Settings, Share, refusal
from ogas_hpc.config.cluster import JobSettings, SolverResources
from ogas_hpc.config.program import ProgramSettings

SHARED = ""
"""The pool of `[cluster.solvers]`. A level with resources has a pool named after it."""
MOST_LEVELS = 8


def _shares(mix: Any) -> Any:
    numbers = isinstance(mix, list) and all(type(each) in (int, float) for each in mix)
    if mix not in (None, "auto") and not (numbers and all(0 <= each < 1e18 for each in mix)):
        fix = 'write a share for each level, as in [0.3, 0.7], or "auto"'
        raise refusal(f"{mix!r:.60} is not a mix", fix)
    return mix


class LevelSettings(Settings):
    point: dict[str, Any] = Field(default_factory=dict)
    """Fixed values that your solver finds in its point, such as `{ cells = 32 }`."""
    grid: Count | None = None
    """Built-in solvers: points per axis, in place of `problem.grid`."""
    solver: Reference | None = None
    """Another solver of yours, in place of `problem.solver`."""
    program: ProgramSettings | None = None
    """In place of the whole `[program]` table."""
    resources: SolverResources | None = None
    """Gives the level a job array of its own. Its keys are those of `[cluster.solvers]`."""


class FidelitySettings(Settings):
    method: Literal["flag", "pretrain", "delta", "cokriging"] = "flag"
    """How the surrogate learns from several levels."""
    mix: Annotated[list[float] | Literal["auto"] | None, BeforeValidator(_shares)] = None
    """Each level's share of the budget. By default, equal shares of `budget.solver_time`, or else
    ten times the simulations of the next level."""
    finetune: Share = 0.25
    """`pretrain`: the last share of the steps, which see only the finest level."""
    levels: dict[str, LevelSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.levels:
            return self
        if not 2 <= len(self.levels) <= MOST_LEVELS:
            fix = f"list 2 to {MOST_LEVELS}, from the cheapest to the finest"
            raise refusal(f"the number of levels is {len(self.levels)}", fix)
        for name in self.levels:
            if not re.fullmatch(r"[\w-]{1,32}", name, re.ASCII):
                raise refusal(f"{name!r:.60} cannot name a level", "use letters, digits, _ and -")
        if isinstance(self.mix, list) and (len(self.mix) != len(self.levels) or not any(self.mix)):
            fix = f"give a share to each of {', '.join(self.levels)}"
            raise refusal(f"the mix {self.mix} does not divide the budget among the levels", fix)
        return self

    @property
    def fixed(self) -> dict[str, Any]:
        """What the finest level adds to its solver's point."""
        return next(reversed(self.levels.values())).point if self.levels else {}

    @property
    def pool_of_level(self) -> list[str]:
        return [name if own.resources else SHARED for name, own in self.levels.items()] or [SHARED]

    def passed_over(self, step: int, steps: int) -> int:
        """A bit for each level that this step does not draw."""
        if self.method != "pretrain" or not self.levels:
            return 0
        finest = 1 << len(self.levels) - 1
        return finest - 1 if self.finetunes(step, steps) else finest

    def pretrains(self, step: int, steps: int) -> bool:
        return self.method == "pretrain" and bool(self.levels) and not self.finetunes(step, steps)

    def finetunes(self, step: int, steps: int) -> bool:
        in_stages = self.method == "pretrain" and bool(self.levels)
        return in_stages and step >= (1 - self.finetune) * steps

    def pools(self, shared: SolverResources) -> dict[str, SolverResources]:
        """The sets of workers. What a level does not say of its jobs, `[cluster.solvers]` does."""
        pools = {}
        for pool in reversed(self.pool_of_level):
            own = (self.levels[pool].resources if pool else None) or shared
            unset = [key for key in JobSettings.model_fields if not getattr(own, key)]
            pools[pool] = own.model_copy(update={key: getattr(shared, key) for key in unset})
        return pools
