"""What OGAS and the adaptive baselines share: the clock, the mix, and the points to leave out."""

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Array, Proposal, Scores, Space, State
from ogas_hpc.samplers.designs import constraint, draw_uniform, stream
from ogas_hpc.samplers.history import History, Scale
from ogas_hpc.samplers.interface import UNIFORM, Sampler

REFILLS = 8
"""Tries at finding steered points that may be simulated, before uniform ones stand in."""


class Steered(Sampler):
    """Does a fixed amount of work for each generation, and skips the generations it is late for."""

    source: str

    def __init__(self, campaign: Campaign, space: Space, scale: Scale) -> None:
        self.settings, self.space, self.allowed = campaign.sampler, space, constraint(campaign)
        self.history = History(space.dimensions, self.settings.history, scale)
        self.interval = self.settings.interval(campaign.budget.steps)
        share = self.settings.share
        self.full_share = share if share is not None else 1 if self.source == "sbal" else 0.7
        self.stock: Array = np.empty((0, space.dimensions))
        """This generation's steered points, in the order in which they will be proposed."""
        per_generation = campaign.budget.simulations * self.interval // campaign.budget.steps
        self._refill = min(max(2 * per_generation, 16), 128)  # Each draw has a fixed cost.
        self._seed = campaign.seed
        self._step = self._begun = self._left = self._streams = 0

    def begin(self) -> int:
        """Start a generation, and return its amount of work."""
        return 1

    def work(self, left: int) -> int:
        """Do some of the work that is left, and return how much."""
        return left

    def renew(self) -> Array:
        """Return the stock that a finished generation starts with."""
        return self.stock[:0]

    def draw(self, count: int) -> Array:
        """Return more candidates for the stock."""
        return self.stock[:0]

    @property
    def share(self) -> float:
        """The share of steered points now."""
        ramp = 1 if self.settings.needs_surrogate else self.settings.ramp
        reached = max(self.generation, self._begun // self.interval - bool(self._left))
        return self.full_share * min(1, reached / ramp) if self.generation else 0

    def observe(self, scores: Scores) -> None:
        self._step = int(scores.step)
        self.history.add(scores.units, scores.values)

    def avoid(self, units: Array) -> None:
        self.history.add_failures(units)
        self.stock = self.stock[~self.history.doomed(self.stock)]

    def learn(self) -> bool:
        if not self.history:
            return False
        if not self._left:
            if self._step // self.interval == self._begun // self.interval:
                return False
            self._begun, self._left = self._step, self.begin()
        done = self.work(self._left)
        self._left -= done
        if not self._left:
            self.generation += 1
            self.stock = self._sift(self.renew())
        return done > 0

    def propose(self, count: int) -> list[Proposal]:
        rng = self.rng()
        steer = rng.random(count) < self.share
        steered = list(self._take(int(steer.sum())))
        return [
            Proposal(steered.pop(0), self.source)
            if wanted and steered
            else Proposal(draw_uniform(self.space, self.allowed, rng), UNIFORM)
            for wanted in steer
        ]

    def rng(self) -> np.random.Generator:
        """Return fresh numbers. With the step in them, a restarted sampler repeats no points."""
        self._streams += 1
        return stream(self._seed, "sampler", self._step, self._streams)

    def state(self) -> State:
        counters = [self.generation, self._step, self._begun, self._left, self._streams]
        return {"counters": counters, "stock": self.stock, "history": self.history.state()}

    def restore(self, state: State) -> None:
        self.generation, self._step, self._begun, self._left, self._streams = state["counters"]
        self.stock = state["stock"]
        self.history.restore(state["history"])

    def _take(self, count: int) -> Array:
        for _ in range(REFILLS):
            if len(self.stock) < count:
                fresh = self.draw(max(count - len(self.stock), self._refill))
                self.stock = np.concatenate([self.stock, self._sift(fresh)])
        taken, self.stock = self.stock[:count], self.stock[count:]
        return taken.copy()

    def _sift(self, units: Array) -> Array:
        units = units[np.isfinite(units).all(axis=1)]
        if self.allowed:
            units = units[[self.allowed(self.space.point(unit)) for unit in units]]
        return np.asarray(units[~self.history.doomed(units)])
