"""OGAS: learn points given their score, then ask for high scores."""

import math

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Array, Space, State
from ogas_hpc.samplers.choices import easiest_first, reorder
from ogas_hpc.samplers.debiasing import DensityRatio
from ogas_hpc.samplers.diffusion import Diffusion
from ogas_hpc.samplers.forms import FORMS
from ogas_hpc.samplers.history import Pairs, by_deviation, by_rank
from ogas_hpc.samplers.relevance import relevant_columns
from ogas_hpc.samplers.steered import Steered

BATCH = 128
NORMAL_BOUND = 4.0
UPDATES_IN_SLICE = 25


class Ogas(Steered):
    source = "generated"

    def __init__(self, campaign: Campaign, space: Space, device: str) -> None:
        self._form = FORMS[campaign.sampler.generator]
        super().__init__(campaign, space, by_rank if self._form.ranks else by_deviation)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.rng().integers(2**63)))
            self._generator = Diffusion(space.dimensions, self.settings, device)
            self._ratio = DensityRatio(space.dimensions, device)
        self._columns: Array = np.arange(space.dimensions)
        """The coordinates that are steered. The others stay uniform."""
        self._orders: list[Array] = []

    def begin(self) -> int:
        pairs = self.history.pairs()
        self._orders = easiest_first(self.space, pairs.points, pairs.means())
        if self.settings.focus:
            pairs = self._ordered_pairs()
            self._columns = relevant_columns(pairs.points, pairs.means(), self.settings.focus)
        return math.ceil(self.settings.updates * self.interval)

    def work(self, left: int) -> int:
        settings, rng, pairs = self.settings, self.rng(), self._ordered_pairs()
        cost = max(1, (settings.width / 256) ** 2)
        updates = min(left, math.ceil(UPDATES_IN_SLICE / cost))
        points = self._encode(pairs.points[:, self._columns])
        if settings.debias:
            for rows in rng.choice(pairs.rows, (math.ceil(updates / 2), BATCH)):
                units = self._decode(self._jitter(points[rows], rng))
                self._ratio.update(units, self._columns, rng)
        weights = self.weights(pairs)
        scores = _normal_ranks(pairs.scores, weights) if self._form.ranks else pairs.scores
        for at in rng.choice(len(scores), (updates, BATCH), p=weights / weights.sum()):
            clean = self._jitter(points[pairs.rows[at]], rng)
            self._generator.update(clean, scores[at], self._columns, rng)
        return updates

    def weights(self, pairs: Pairs) -> Array:
        """Return how often the generator sees each pair, with mean 1."""
        if not self.settings.debias:
            return np.ones(len(pairs.rows))
        logits = self._ratio.logits(pairs.points[:, self._columns], self._columns)
        ratios = np.exp(logits - logits.max())[pairs.rows]
        # The history is nowhere thinner than its uniform share, so larger ratios are errors.
        capped = np.minimum(ratios / ratios.mean(), 1 / max(1 - self.full_share, 0.01))
        return np.asarray(capped / capped.mean())

    def draw(self, count: int) -> Array:
        rng = self.rng()
        scores = self.settings.target * np.sqrt(rng.random(count))
        bound = NORMAL_BOUND if self._form.normal else 1
        points = self._generator.sample(scores, self._columns, bound, rng)
        units = rng.random((count, self.space.dimensions))
        steered, margin = self._decode(points), self._form.margin
        # Guidance overshoots where difficulty grows towards a wall.
        inset = margin * units[:, self._columns]
        walls = [steered < margin, steered > 1 - margin]
        units[:, self._columns] = np.select(walls, [inset, 1 - inset], steered)
        return reorder(self.space, units, self._orders)

    def state(self) -> State:
        networks = {"generator": self._generator.state(), "ratio": self._ratio.state()}
        return {**super().state(), **networks, "columns": self._columns, "orders": self._orders}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._generator.restore(state["generator"])
        self._ratio.restore(state["ratio"])
        self._columns, self._orders = state["columns"], state["orders"]

    def _ordered_pairs(self) -> Pairs:
        pairs, places = self.history.pairs(), [np.argsort(order) for order in self._orders]
        return pairs._replace(points=reorder(self.space, pairs.points, places))

    def _encode(self, units: Array) -> Array:
        points = ndtri(units) if self._form.normal else 2 * units - 1
        return np.asarray(points.clip(-NORMAL_BOUND, NORMAL_BOUND))

    def _decode(self, points: Array) -> Array:
        return np.asarray(ndtr(points) if self._form.normal else np.clip((points + 1) / 2, 0, 1))

    def _jitter(self, points: Array, rng: np.random.Generator) -> Array:
        """Blur points in a way that leaves standard normal ones standard normal."""
        jitter = self._form.jitter
        return math.sqrt(1 - jitter**2) * points + jitter * rng.standard_normal(points.shape)


def _normal_ranks(scores: Array, weights: Array) -> Array:
    """Rank scores over the whole space, and not the history, as standard normal quantiles."""
    _, level = np.unique(scores, return_inverse=True)
    mass = np.bincount(level, weights) / weights.sum()
    return np.asarray(np.clip(ndtri(np.minimum(np.cumsum(mass) - mass / 2, 1)), -3, 3)[level])
