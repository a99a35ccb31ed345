"""Recursive co-kriging: each level is ρ times the one below, plus a Gaussian process.

All outputs share a level's length scales. Each has its own variance and its own ρ, which may vary
linearly with the point: a solver's relative error often does.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ogas_hpc.domain import CampaignError
from ogas_hpc.surrogates.layout import Layout

MOST_RUNS, MOST_OUTPUTS = 2048, 256
_TUNING_RUNS = 256
"""Length scales are fitted to at most this many of a level's runs."""
_FAINTEST_NOISE = 1e-8
_PULL = 1e-2
"""Towards ρ = 1 and no offset, which only counts where a level has a run or two."""


class Process(nn.Module):
    """One level's runs, and the process that goes through them. It computes in float64."""

    points: Tensor
    values: Tensor
    count: Tensor
    weights: Tensor
    trend: Tensor
    """For each output: ρ − 1 in the middle of the space, an offset, and the slopes of ρ."""
    zero: Tensor
    """The solver's zero, standardised."""

    def __init__(self, conditions: int, outputs: int) -> None:
        super().__init__()
        self.logs = nn.Parameter(torch.zeros(conditions + 2))
        """Of each length scale, the size of ρ's slopes and the noise, relative to usual ones."""
        for name, shape in {
            "points": (MOST_RUNS, conditions),
            "values": (MOST_RUNS, outputs),
            "weights": (MOST_RUNS, outputs),
            "trend": (outputs, conditions + 2),
            "zero": (outputs,),
        }.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, points: Tensor, below: Tensor) -> Tensor:
        trend = (self._regressors(points, below) * self.trend).sum(-1)
        return below + trend + self._kernel(points, self.points) @ self.weights

    def add(self, point: Tensor, values: Tensor) -> None:
        count = int(self.count)
        if count < MOST_RUNS and not (self.points[:count] == point).all(1).any():
            self.points[count], self.values[count] = point, values
            self.count += 1

    def fit(self, below: Callable[[Tensor], Tensor]) -> None:
        if not (count := int(self.count)):
            return
        with torch.no_grad():
            runs = self.points[:count], self.values[:count], below(self.points[:count])
            self.logs.zero_()
        few = [each[:: math.ceil(count / _TUNING_RUNS)] for each in runs]
        search = torch.optim.LBFGS(
            [self.logs], max_iter=40, tolerance_change=1e-3, line_search_fn="strong_wolfe"
        )

        def surprise() -> Tensor:
            search.zero_grad()
            # The prior keeps the scales sensible where a handful of runs say little about them.
            total = self._solve(*few)[2] + self.logs.square().sum() / 8
            total.backward()  # type: ignore[no-untyped-call]
            return total

        search.step(surprise)  # type: ignore[no-untyped-call]
        with torch.no_grad():
            self.trend[:], self.weights[:count], _ = self._solve(*runs)

    def _regressors(self, points: Tensor, below: Tensor) -> Tensor:
        """(runs, outputs, terms of the trend)"""
        size = (below - self.zero) / (1 + self.zero.square()).sqrt()
        constants = torch.stack([below, torch.ones_like(below)], -1)
        return torch.cat([constants, size[..., None] * (points[:, None] - 0.5)], -1)

    def _kernel(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Matérn 5/2, which forgives a response that is less than perfectly smooth."""
        scales = self._sizes()[:-2] * math.sqrt(max(rows.shape[1], 1)) / 2
        rows, columns = (rows - 0.5) / scales, (columns - 0.5) / scales
        squares = rows.square().sum(1)[:, None] + columns.square().sum(1) - 2 * rows @ columns.T
        distance = (5 * squares).clamp(min=1e-30).sqrt()
        return (1 + distance + distance.square() / 3) * (-distance).exp()

    def _sizes(self) -> Tensor:
        return self.logs.double().clamp(-6, 6).exp()

    def _solve(
        self, points: Tensor, values: Tensor, below: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The trend, the runs' weights, and one output's negative log likelihood."""
        slopes, noise = self._sizes()[-2:]
        jitter = (_FAINTEST_NOISE + 1e-5 * noise**3) * torch.eye(len(points))
        root = torch.linalg.cholesky(self._kernel(points, points) + jitter.double())
        whiten = partial(torch.linalg.solve_triangular, root, upper=False)
        regressors, gap = self._regressors(points, below), whiten(values - below).T[..., None]
        terms = whiten(regressors.flatten(1)).reshape(regressors.shape).transpose(0, 1)
        # Generalised least squares for each output, with a Gaussian prior on its trend.
        pull = torch.cat([points.new_full((2,), _PULL), slopes.expand(points.shape[1]) ** -4])
        normal = terms.mT @ terms + pull.diag()
        trend = torch.linalg.solve(normal, terms.mT @ gap)
        rest, trend = (gap - terms @ trend)[..., 0], trend[..., 0]
        variance = rest.square().sum(1) + trend.square() @ pull + 1e-12
        volume = 2 * root.diagonal().log().sum() + normal.logdet() - pull.log().sum()
        weights = torch.linalg.solve_triangular(root.T, rest.T, upper=True)
        return trend, weights, (len(points) * variance.log() + volume).mean() / 2


class CoKriging(nn.Module):
    """Stands where a network would, for steady frames of a few values."""

    def __init__(self, layout: Layout, levels: int) -> None:
        super().__init__()
        self.shape, self.conditions = (layout.outputs, *layout.grid), layout.conditions
        if (outputs := math.prod(self.shape)) > MOST_OUTPUTS:
            cause = f"co-kriging takes {MOST_OUTPUTS} values at most, and a frame has {outputs:,}"
            raise CampaignError(cause, "use delta or flag for fields", key="fidelity.method")
        self.levels = [Process(layout.conditions, outputs) for _ in range(levels)]
        self.processes = nn.ModuleList(self.levels)

    def forward(self, _places: Tensor, conditions: Tensor) -> Tensor:
        points, refined = conditions[:, : self.conditions], conditions[:, self.conditions :]
        y = self._up_to(1, points.double())
        for level, process in enumerate(self.levels[1:]):
            y = torch.where(refined[:, level, None] > 0, process(points.double(), y), y)
        return y.reshape(-1, *self.shape).float()

    def add(self, conditions: Tensor, frame: Tensor) -> None:
        """A run that is known already, or for which its level has no room, is left out."""
        point, level = conditions[: self.conditions], int(conditions[self.conditions :].sum())
        self.levels[level].add(point.double(), frame.flatten())

    def fit(self, zero: Tensor, lowest: int = 0) -> None:
        """`zero` is a frame of zeros in the solver's units, standardised."""
        for level, process in list(enumerate(self.levels))[lowest:]:
            process.zero[:] = zero.flatten()
            process.fit(partial(self._up_to, level))

    def _up_to(self, levels: int, points: Tensor) -> Tensor:
        y = points.new_zeros(points.shape[0], math.prod(self.shape))
        for process in self.levels[:levels]:
            y = process(points, y)
        return y
