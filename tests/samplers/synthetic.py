"""Campaigns without solvers or a trainer, on a space whose hard region is known."""

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Problem, Real, Scores, Space
from ogas_hpc.samplers import build

HERE, THERE = (0.8, 0.25, 0.7, 0.2), (0.2, 0.75, 0.3, 0.8)


def cube(dimensions):
    return Space({"x": Real(0, 1, size=dimensions)})


def make(space, *, steps=1500, seed=0, constraint=None, ensemble=None, device="cpu", **settings):
    campaign = Campaign(
        seed=seed,
        problem={"solver": "kdv1d", "constraint": constraint},
        budget={"steps": steps},
        sampler=settings,
    )
    problem = Problem(name="synthetic", space=space, conditioning=())
    return build(campaign, problem, ensemble or (lambda units: None), device)


def active(units):
    """The four coordinates that matter, spread over the space."""
    return units[:, np.linspace(0, units.shape[1] - 1, 4).astype(int)]


def bump(centre=HERE):
    return lambda units: np.exp(-4 * np.linalg.norm(active(units) - centre, axis=1))


def share_in_hardest_tenth(units, difficulty):
    uniform = np.random.default_rng(0).random((5000, units.shape[1]))
    return np.mean(difficulty(units) > np.quantile(difficulty(uniform), 0.9))


def units_of(proposals, source=None):
    return np.array([p.unit for p in proposals if source in (None, p.source)])


class Rehearsal:
    """Every 10 steps, simulates 3 points and scores 320 samples of all those simulated so far.

    Scores are noisy and heavy-tailed, and fall as training goes on.
    """

    def __init__(self, sampler, fails=lambda units: np.zeros(len(units), dtype=bool)):
        self.sampler, self.fails = sampler, fails
        self.rng, self.step, self.proposals = np.random.default_rng(1), 0, []
        self.simulate(20)

    def simulate(self, count):
        proposals = self.sampler.propose(count)
        self.proposals += proposals
        units = units_of(proposals)
        if self.fails(units).any():
            self.sampler.avoid(units[self.fails(units)])

    def scores(self, difficulty):
        self.step += 10
        units = units_of(self.proposals)
        drawn = self.rng.choice(np.flatnonzero(~self.fails(units)), 320)
        values = difficulty(units[drawn]) * self.rng.lognormal(0, 0.5, 320) / self.step
        return Scores(self.step, drawn, units[drawn], values.astype(np.float32))

    def run(self, steps, difficulty):
        for _ in range(steps // 10):
            self.sampler.observe(self.scores(difficulty))
            while self.sampler.learn():
                pass
            self.simulate(3)
        return self
