"""What a sampler is. Points are rows of coordinates in the unit cube."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np

from ogas_hpc.domain import Array, Proposal, Scores, State

UNIFORM = "uniform"

Disagreement: TypeAlias = Callable[[Array], Array | None]
"""Scores points with the newest saved ensemble, or gives None while there is none."""


class Sampler(Protocol):
    """Proposes points and learns from scores. A subclass has to define only `propose`."""

    generation: int = 0
    """When this changes, points that were proposed earlier and not yet used are dropped."""

    @abstractmethod
    def propose(self, count: int) -> list[Proposal]:
        """Return the next points to simulate, each labelled with its source."""

    def observe(self, scores: Scores) -> None:
        """Take in how hard some samples were. `scores.step` is the sampler's only clock."""
        return

    def avoid(self, units: Array) -> None:
        """Take in points whose simulations failed."""
        return

    def learn(self) -> bool:
        """Work for well under a second. Return False if there is nothing to do now."""
        return False

    def state(self) -> State:
        """Return what a checkpoint keeps: arrays and plain values."""
        return {}

    def restore(self, state: State) -> None:
        """Go on from a `state`."""
        return


def generate(sampler: Sampler, count: int) -> Array:
    """Return `count` steered points: fewer, or none, if the sampler has no more to give."""
    proposals: list[Proposal] = []
    steered: list[Array] = []
    for _ in range(100):
        proposals = sampler.propose(max(count, 1))
        steered += [proposal.unit for proposal in proposals if proposal.source != UNIFORM]
        if len(steered) >= count:
            break
    steered = steered[:count]
    return np.array(steered).reshape(len(steered), len(proposals[0].unit))
