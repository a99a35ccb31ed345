"""The rate limiter: steps and simulations advance in proportion, and end together."""

from dataclasses import dataclass

_ENOUGH_TO_NORMALISE = 32
_OVERRUN_SECONDS = 0.5


@dataclass(frozen=True)
class Limiter:
    simulations: int
    steps: int
    slack: int
    """Simulations by which solvers may lead."""
    start: tuple[int, int] = (0, 0)
    """Simulations and steps from which the proportion counts. A larger budget moves it."""

    def step_limit(self, ended: int) -> int:
        """The step at which training waits, once `ended` simulations have."""
        if ended >= self.simulations:
            return self.steps
        # The normalisation is fitted at the first step, so it should see several. Waiting for all
        # that are out would let the slowest hold up everything.
        if ended < min(self.slack // 2, _ENOUGH_TO_NORMALISE):
            return 0
        simulations, steps = self.start
        return steps + (self.steps - steps) * (ended - simulations) // (
            self.simulations - simulations or 1
        )

    def simulation_limit(self, step: int) -> int:
        """How many simulations may have been handed out by `step`."""
        if step >= self.steps:
            return self.simulations
        simulations, steps = self.start
        # Rounded up, or neither side might earn the other's next move.
        earned = -(-(self.simulations - simulations) * (step - steps + 1) // (self.steps - steps))
        return min(self.simulations, simulations + earned + self.slack - 1)


class Overrun:
    """How far solvers may pass the limit while the trainer starves: one slack at a time.

    News that the trainer is fed comes late, and quick solvers could use up the budget first.
    """

    def __init__(self, slack: int) -> None:
        self._slack, self._used, self._until = slack, 0, 0.0

    def allows(self, now: float) -> bool:
        return now >= self._until or self._used < self._slack

    def count(self, now: float) -> None:
        if now >= self._until:
            self._until, self._used = now + _OVERRUN_SECONDS, 0
        self._used += 1
