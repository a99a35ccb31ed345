"""Recursive co-kriging: each level is ρ times the one below, plus a Gaussian process.

All outputs share a level's length scales. Each has its own ρ, offset and variance.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ogas_hpc.domain import CampaignError
from ogas_hpc.surrogates.layout import Layout

MOST_RUNS, MOST_OUTPUTS = 2048, 1024
_TUNING_RUNS = 256
"""Length scales are fitted to at most this many of a level's runs."""
_FAINTEST_NOISE = 1e-8
_PULL = 1e-2
"""Towards ρ = 1 and no offset, which only counts where a level has a run or two."""


class _Solution(NamedTuple):
    rho: Tensor
    offset: Tensor
    weights: Tensor
    surprise: Tensor
    """The negative log likelihood of one output, with its variance at the best value."""


class Process(nn.Module):
    """One level's runs, and the process that goes through them. It computes in float64."""

    points: Tensor
    values: Tensor
    count: Tensor
    weights: Tensor
    rho: Tensor
    offset: Tensor

    def __init__(self, conditions: int, outputs: int) -> None:
        super().__init__()
        self.logs = nn.Parameter(torch.zeros(conditions + 1, dtype=torch.float64))
        """Of each condition's length scale and of the noise, relative to the usual ones."""
        for name, shape in {
            "points": (MOST_RUNS, conditions),
            "values": (MOST_RUNS, outputs),
            "weights": (MOST_RUNS, outputs),
            "offset": (outputs,),
        }.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("rho", torch.ones(outputs, dtype=torch.float64))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, points: Tensor, below: Tensor) -> Tensor:
        return self.rho * below + self.offset + self._kernel(points, self.points) @ self.weights

    def add(self, point: Tensor, values: Tensor) -> bool:
        """Whether the run is new, and there is room for it."""
        count = int(self.count)
        if count == MOST_RUNS or (self.points[:count] == point).all(1).any():
            return False
        self.points[count], self.values[count] = point, values
        self.count += 1
        return True

    def fit(self, below: Callable[[Tensor], Tensor], expected: Tensor | None) -> None:
        """`expected` has the logs of the level below, whose many runs show what matters."""
        if not (count := int(self.count)):
            return
        points, values = self.points[:count], self.values[:count]
        with torch.no_grad():
            lower = below(points)
            centre = torch.zeros_like(self.logs) if expected is None else expected.clone()
            self.logs.copy_(centre)
        few = [each[:: math.ceil(count / _TUNING_RUNS)] for each in (points, values, lower)]
        search = torch.optim.LBFGS(
            [self.logs], max_iter=40, tolerance_change=1e-3, line_search_fn="strong_wolfe"
        )

        def surprise() -> Tensor:
            search.zero_grad()
            # The prior keeps the scales sensible where a handful of runs say little about them.
            total = self._solve(*few).surprise + (self.logs - centre).square().sum() / (8 if expected is None else 2)
            total.backward()  # type: ignore[no-untyped-call]
            return total

        search.step(surprise)  # type: ignore[no-untyped-call]
        with torch.no_grad():
            self.rho[:], self.offset[:], self.weights[:count], _ = self._solve(
                points, values, lower
            )

    def _kernel(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Matérn 5/2, which forgives a response that is less than perfectly smooth."""
        scales = self.logs[:-1].clamp(-6, 6).exp() * math.sqrt(max(rows.shape[1], 1)) / 2
        rows, columns = rows / scales, columns / scales
        squares = rows.square().sum(1)[:, None] + columns.square().sum(1) - 2 * rows @ columns.T
        distance = (5 * squares).clamp(min=1e-30).sqrt()
        return (1 + distance + distance.square() / 3) * (-distance).exp()

    def _solve(self, points: Tensor, values: Tensor, lower: Tensor) -> _Solution:
        noise = _FAINTEST_NOISE + 1e-5 * (3 * self.logs[-1]).clamp(max=20).exp()
        identity = torch.eye(len(points), dtype=points.dtype, device=points.device)
        root = torch.linalg.cholesky(self._kernel(points, points) + noise * identity)
        gap, lower, ones = (
            torch.linalg.solve_triangular(root, each, upper=False)
            for each in (values - lower, lower, identity.sum(1, keepdim=True))
        )
        # Generalised least squares for ρ − 1 and the offset, for each output.
        trend = torch.stack([lower, ones.expand_as(lower)], -1).transpose(0, 1)
        normal = trend.mT @ trend + _PULL * torch.eye(2, device=points.device)
        fitted = torch.linalg.solve(normal, trend.mT @ gap.T[..., None])
        rest = gap - (trend @ fitted)[..., 0].T
        variance = rest.square().sum(0) + _PULL * fitted.square().sum((1, 2)) + 1e-12
        return _Solution(
            rho=1 + fitted[:, 0, 0],
            offset=fitted[:, 1, 0],
            weights=torch.linalg.solve_triangular(root.T, rest, upper=True),
            surprise=len(points) / 2 * variance.log().mean() + root.diagonal().log().sum(),
        )


class CoKriging(nn.Module):
    """Stands where a network would, for steady frames of a few values."""

    def __init__(self, layout: Layout, levels: int) -> None:
        super().__init__()
        self.shape, self.conditions = (layout.outputs, *layout.grid), layout.conditions
        if (outputs := math.prod(self.shape)) > MOST_OUTPUTS:
            cause = f"co-kriging takes {MOST_OUTPUTS:,} values at most, and a frame has {outputs:,}"
            raise CampaignError(cause, "use delta or flag for fields", key="fidelity.method")
        self.levels = [Process(layout.conditions, outputs) for _ in range(levels)]
        self.processes = nn.ModuleList(self.levels)

    def forward(self, _places: Tensor, conditions: Tensor) -> Tensor:
        points, refined = conditions[:, : self.conditions], conditions[:, self.conditions :]
        y = self._up_to(1, points.double())
        for level, process in enumerate(self.levels[1:]):
            y = torch.where(refined[:, level, None] > 0, process(points.double(), y), y)
        return y.view(-1, *self.shape).float()

    def add(self, conditions: Tensor, frame: Tensor) -> bool:
        point, level = conditions[: self.conditions], int(conditions[self.conditions :].sum())
        return self.levels[level].add(point.double(), frame.flatten())

    def fit(self, lowest: int = 0) -> None:
        for level in range(lowest, len(self.levels)):
            fitted = [each.logs.detach() for each in self.levels[:level] if each.count]
            self.levels[level].fit(partial(self._up_to, level), fitted[-1] if fitted else None)

    def _up_to(self, levels: int, points: Tensor) -> Tensor:
        y = points.new_zeros(points.shape[0], math.prod(self.shape))
        for process in self.levels[:levels]:
            y = process(points, y)
        return y
