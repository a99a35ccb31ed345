"""An equation's residual as a second loss.

On the simulated frames it could only repeat what they say. So it is taken where nothing was
simulated: at other values of the parameters, and at blends of the states in a batch.
"""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.config import Campaign
from ogas_hpc.config.physics import BUILT_IN
from ogas_hpc.domain import Array, Batch, CampaignError, State
from ogas_hpc.physics.equations import BuiltInMotion, UsersBalance, UsersMotion
from ogas_hpc.physics.samples import sent
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.surrogates.normalisation import mean_square
from ogas_hpc.surrogates.surrogate import copied
from ogas_hpc.training.lawful import finest
from ogas_hpc.training.ranks import rank, total

log = logging.getLogger(__name__)

_MEMORY = 20
"""Steps over which the gradients' norms are averaged."""
_MISFIT = 0.25
"""The largest relative residual that the solver's own frames may have."""
_SUBSTEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_TOLERANCE = 0.003
"""Of the time integration, as a share of a frame's change."""
_BLOWN_UP = 30
"""A change this many times the usual one comes from an unstable integration."""


class Residual(ABC):
    """Adds the residual's gradient to the data's, at a fixed ratio of their moving norms."""

    def __init__(self, campaign: Campaign, surrogate: Surrogate) -> None:
        self._surrogate, self._ensemble = surrogate, surrogate.ensemble
        self._seed, self._weight = campaign.seed, campaign.physics.weight
        self._group = rank() // campaign.cluster.trainer.ranks_per_mesh
        problem, vary = surrogate.problem, campaign.physics.vary
        if vary is None:
            vary = [] if problem.mesh else list(problem.conditioning)
        self._varied = np.zeros(problem.space.dimensions, bool)
        for name, _, columns in problem.space.columns():
            self._varied[columns] = name in vary
        self._norms = torch.zeros(2, device=surrogate.device)
        self._substeps = 0

    @staticmethod
    def of(campaign: Campaign, surrogate: Surrogate) -> "Residual | None":
        if not campaign.physics.equation:
            return None
        return (_Steady if surrogate.ensemble.steady else _Transient)(campaign, surrogate)

    @abstractmethod
    def fit(self, batches: Sequence[Batch]) -> None:
        """Refuse an equation that the first frames do not obey. Collective."""

    def add(self, gradient: Tensor, batch: Batch | None, piece: Sequence[Tensor]) -> None:
        """`gradient` holds the weights' gradients, and `piece` the batch's start. Collective."""
        data = gradient.clone()
        gradient.zero_()
        if batch is not None and len(batch.units):
            rng = np.random.default_rng([self._seed, self._surrogate.step, self._group])
            count = min(len(batch.units), len(piece[0]))
            windows, _, _, *mesh = (tensor[:count] for tensor in piece)
            units = self._elsewhere(batch.units[:count], rng)
            self._loss(windows[:, 0], units, mesh, rng).backward()  # type: ignore[no-untyped-call]
        norms = torch.stack([data.norm(), total(gradient).norm()])
        usable = norms.isfinite().all() & (norms > 0).all()
        self._norms.copy_(torch.where(usable, self._norms.lerp(norms, 1 / _MEMORY), self._norms))
        weight = torch.where(usable, self._weight * self._norms[0] / self._norms[1], 0)
        gradient.nan_to_num_(0, 0, 0).mul_(weight).add_(data)

    def state(self) -> State:
        return {"norms": copied(self._norms), "substeps": self._substeps}

    def restore(self, state: State) -> None:
        self._norms.copy_(torch.tensor(state["norms"]))
        self._substeps = state["substeps"]

    @abstractmethod
    def _loss(
        self, frames: Tensor, units: Array, mesh: list[Tensor], rng: np.random.Generator
    ) -> Tensor:
        """The sum of the residual's norms at `units`, near `frames`."""

    def _elsewhere(self, units: Array, rng: np.random.Generator) -> Array:
        points = units[:, : len(self._varied)]  # Without their levels, they are at the finest.
        return np.where(self._varied, rng.random(points.shape), points)

    def _predicted(self, frames: Tensor, units: Array, cloud: Cloud | None = None) -> Tensor:
        """Each member's next frames, in the solver's units."""
        ensemble, normalisation = self._ensemble, self._ensemble.normalisation
        states = normalisation(frames).expand(len(ensemble.members), *frames.shape)
        conditions = sent(self._surrogate.conditions(units), frames)
        return normalisation.undo(ensemble(states, conditions, cloud), frames)

    def _judge(self, misfit: float, against: str, suspects: str) -> None:
        found = f"the residual of the solver's own frames is {misfit:.2%} of {against}"
        if not misfit <= _MISFIT:
            fix = f"check the equation, {suspects}, problem.centred and physics.differences"
            raise CampaignError(found, fix, key="physics.equation")
        log.info(found)


class _Steady(Residual):
    def __init__(self, campaign: Campaign, surrogate: Surrogate) -> None:
        super().__init__(campaign, surrogate)
        self._equation = UsersBalance(surrogate.problem, campaign.physics)

    def fit(self, batches: Sequence[Batch]) -> None:
        if not (lattice := self._equation.lattice):
            return  # The solver's values on a mesh have no derivatives.
        scale = self._ensemble.normalisation.scale.cpu().double()
        sums = torch.zeros(2, dtype=torch.float64)
        for batch in batches:
            frames = torch.tensor(batch.windows[:, 0]).double()
            wave = math.prod(
                torch.sin(2 * math.pi * lattice.places(axis, frames) / cells)
                for axis, cells in enumerate(lattice.cells)
            )
            right, wrong = (
                self._equation.on_grid(each, batch.units)
                for each in (frames, 1.5 * frames + scale * wave)
            )
            squares = torch.stack([right, wrong - right]).square()
            sums += squares[:, finest(self._surrogate, batch)].sum((1, 2))
        self._judge(_ratio(sums), "that of grossly wrong ones", "physics.lengths")

    def _loss(
        self, frames: Tensor, units: Array, mesh: list[Tensor], rng: np.random.Generator
    ) -> Tensor:
        blank = self._ensemble.normalisation.mean.expand_as(frames)
        if mesh:
            cloud = Cloud(mesh[0].clone().requires_grad_(), *mesh[1:])
            shares = cloud.shares(self._ensemble.measure)
            members = self._predicted(blank, units, cloud)
            residuals = [self._equation.on_mesh(each, units, cloud, shares) for each in members]
        else:
            members = self._predicted(blank, units)
            residuals = [self._equation.on_grid(each, units) for each in members]
        loss: Tensor = torch.linalg.vector_norm(torch.stack(residuals), dim=-1).sum()
        if not loss.requires_grad:
            fix = "compute it from fields, in torch"
            raise CampaignError("the residual has no gradient", fix, key="physics.equation")
        return loss


class _Transient(Residual):
    """The residual over a whole frame: the predicted change, less the integral of the rate.

    A frame is too long for a difference in time, so the integral is taken in substeps.
    """

    def __init__(self, campaign: Campaign, surrogate: Surrogate) -> None:
        super().__init__(campaign, surrogate)
        physics, problem = campaign.physics, surrogate.problem
        self._axes = len(surrogate.shape)
        self._motion = (
            BuiltInMotion(problem, surrogate.device)
            if physics.equation == BUILT_IN
            else UsersMotion(problem, physics, physics.interval or campaign.problem.interval or 0)
        )

    def fit(self, batches: Sequence[Batch]) -> None:
        rng, like = np.random.default_rng(self._seed), self._norms
        trials = [
            (self._blends(sent(batch.windows[:, 0], like), rng), self._elsewhere(batch.units, rng))
            for batch in batches[:2]
        ]
        for count in _SUBSTEPS:
            self._substeps, sums = count, torch.zeros(2)
            for start, at in trials:
                coarse, fine = (self._motion.later(start, start, at, n) for n in (count, 2 * count))
                sums += self._squares(coarse, fine, start)
            if _ratio(sums) < _TOLERANCE:
                break
        else:
            raise CampaignError(
                f"the equation cannot be followed through one frame in {count} substeps",
                "check it and physics.interval; if it is that stiff, save frames more often",
                key="physics.equation",
            )
        log.info("the equation is followed through a frame in %d substeps", count)
        sums = torch.zeros(2)
        for batch in batches[:2]:
            rows = finest(self._surrogate, batch)
            if len(rows := rows[batch.lengths[rows] > 1]):
                start, end = sent(batch.windows[rows, :2], like).unbind(1)
                found = self._motion.later(start, end, batch.units[rows], count)
                sums += self._squares(found, end, start)
        self._judge(_ratio(sums), "their change", "physics.interval, physics.lengths")

    def _loss(
        self, frames: Tensor, units: Array, mesh: list[Tensor], rng: np.random.Generator
    ) -> Tensor:
        normalisation, start = self._ensemble.normalisation, self._blends(frames, rng)
        members = self._predicted(start, units)
        with torch.no_grad():
            end = self._motion.later(start, members.mean(0), units, self._substeps)
            change = (end - start) / (normalisation.scale * normalisation.increment)
            stable = mean_square(change, self._axes) < _BLOWN_UP**2
        errors = (members - end.nan_to_num(0, 0, 0)) / normalisation.scale
        errors = torch.where(stable[:, None], errors.flatten(2), 0)
        loss: Tensor = torch.linalg.vector_norm(errors, dim=-1).sum()
        return loss

    def _blends(self, states: Tensor, rng: np.random.Generator) -> Tensor:
        """States that were never simulated, and yet keep any bounds and linear conditions."""
        others = states.roll(1, 0)
        if self._surrogate.problem.periodic:
            axes, shifts = (
                [*range(2, states.ndim)],
                rng.integers(states.shape[2:], size=(2, self._axes - 1)),
            )
            states, others = (
                states.roll(shifts[0].tolist(), axes),
                others.roll(shifts[1].tolist(), axes),
            )
        shares = rng.random((len(states), *[1] * self._axes)) ** 2 / 2
        return states.lerp(others, sent(shares, states))

    def _squares(self, found: Tensor, end: Tensor, start: Tensor) -> Tensor:
        scale = self._ensemble.normalisation.scale
        return torch.stack([((each - end) / scale).square().sum() for each in (found, start)]).cpu()


def _ratio(sums: Tensor) -> float:
    """The root of one sum of squares over another, across all ranks."""
    part, whole = total(sums).tolist()
    return math.sqrt(part / max(whole, 1e-300)) if math.isfinite(whole) else math.inf
