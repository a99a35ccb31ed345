"""The samplers that OGAS is compared with."""

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Array, Proposal, Space, State
from ogas_hpc.samplers.designs import Design, constraint, draw_uniform
from ogas_hpc.samplers.history import by_ratio, usable
from ogas_hpc.samplers.interface import Disagreement, Sampler
from ogas_hpc.samplers.steered import Steered

CANDIDATES_IN_SLICE = 32
SHRINK = 0.3


class Fixed(Sampler):
    """A design, in order."""

    def __init__(self, campaign: Campaign, space: Space) -> None:
        self._method, self._next = campaign.sampler.method, 0
        self._design = Design(space, campaign.seed, self._method, constraint(campaign))

    def propose(self, count: int) -> list[Proposal]:
        first, self._next = self._next, self._next + count
        return [Proposal(self._design.unit(i), self._method) for i in range(first, self._next)]

    def state(self) -> State:
        return {"next": self._next}

    def restore(self, state: State) -> None:
        self._next = state["next"]


class Pool(Steered):
    """Scores uniform candidates by the ensemble's disagreement, and uses each at most once.

    Top-K takes the highest first. SBAL draws in proportion to the score.
    """

    def __init__(self, campaign: Campaign, space: Space, disagreement: Disagreement) -> None:
        self.source = campaign.sampler.method
        super().__init__(campaign, space, by_ratio)
        self._disagreement = disagreement
        per_round = campaign.budget.simulations // self.settings.rounds
        self._size = self.settings.pool or max(256, 5 * per_round)
        self._units, self._scores = self.stock, np.empty(0)

    def begin(self) -> int:
        return self._size

    def work(self, left: int) -> int:
        rng, count = self.rng(), min(left, CANDIDATES_IN_SLICE)
        units = np.array([draw_uniform(self.space, self.allowed, rng) for _ in range(count)])
        scores = self._disagreement(units)
        if scores is None:
            return 0
        self._units = np.concatenate([self._units, units[usable(scores)]])
        self._scores = np.concatenate([self._scores, scores[usable(scores)]])
        return count

    def renew(self) -> Array:
        units, keys = self._units, self._scores
        self._units, self._scores = units[:0], keys[:0]
        if self.source == "sbal":  # Sorting by these keys draws without replacement.
            keys = _log_weights(keys, self.settings.power) + self.rng().gumbel(size=len(keys))
        return units[np.argsort(-keys, kind="stable")]

    def state(self) -> State:
        return {**super().state(), "units": self._units, "scores": self._scores}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._units, self._scores = state["units"], state["scores"]


class Breed(Steered):
    """Gaussians around past points, which are chosen in proportion to their loss."""

    source = "breed"

    def __init__(self, campaign: Campaign, space: Space) -> None:
        super().__init__(campaign, space, by_ratio)

    def draw(self, count: int) -> Array:
        rng, pairs = self.rng(), self.history.pairs()
        if not len(pairs.points):
            return super().draw(count)
        logs = _log_weights(pairs.means(), self.settings.power)
        weights = np.exp(logs - logs.max())
        parents = rng.choice(pairs.points, count, p=weights / weights.sum()).astype(float)
        children, sigma = parents.copy(), self.settings.sigma
        # Only stray coordinates are drawn again. In many dimensions nearly every child has one,
        # and shrinking all its coordinates would make it a copy of its parent.
        outside = np.ones(parents.shape, dtype=bool)
        while outside.any():
            children[outside] = rng.normal(parents[outside], sigma)
            outside = (children < 0) | (children > 1)
            sigma *= SHRINK
        return children


def _log_weights(scores: Array, power: float) -> Array:
    return np.asarray(power * np.log(np.maximum(scores, np.finfo(float).tiny)))
