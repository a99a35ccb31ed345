"""Exponential Adams-Bashforth steps: exact for the linear part, one nonlinear term a substep."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from operator import sub
from typing import Any, NamedTuple

import numpy as np

from ogas_hpc.pdes.equations import PDE
from ogas_hpc.pdes.grid import Spectrum

MOST_SUBSTEPS = 10_000
"""A simulation that needs more in one frame has blown up."""
TRACE = 1e-10 + 1e-10j
"""Added and taken away, it zeroes dying modes before they become slow subnormal numbers."""


class History(NamedTuple):
    u: Spectrum
    terms: list[Spectrum]
    """The nonlinear term now, a substep ago, and so on."""
    counts: tuple[int, ...]
    """Each simulation's substeps per frame, which set the spacing of `terms`."""


class Stepper:
    """Each simulation takes its own number of substeps, so none depends on its neighbours."""

    def __init__(self, pde: PDE) -> None:
        self.pde, self.grid, self.order = pde, pde.grid, pde.order
        self._nonlinear = self.grid.accelerate(pde.nonlinear)
        self._weights = lru_cache(maxsize=8)(partial(_weigh, pde))
        self._trace = self.grid.constant(0 * pde.linear() + TRACE)

    def frames(self, u: Spectrum) -> Iterator[Spectrum]:
        """Yield the later frames. One whose error is too large is redone with more substeps."""
        pde, history = self.pde, None
        wanted = [self.order if math.isfinite(norm) else math.inf for norm in self._norms(u)]
        while True:
            wanted = list(map(max, pde.least_substeps(u), wanted))
            while True:
                counts = tuple([math.ceil(n) if n <= MOST_SUBSTEPS else self.order for n in wanted])
                new, errors = self.frame(history or self.start(u, counts), counts)
                lost, rough = [], []
                for row, count in enumerate(wanted):
                    if not count <= MOST_SUBSTEPS:
                        lost.append(row)
                    elif not errors[row] <= pde.tolerance:
                        rough.append(row)
                        wanted[row] = self._ideal(counts[row], errors[row])
                if not rough:
                    break
            history, u, wanted = new, new.u, list(map(self._ideal, counts, errors))
            for row in lost:
                u[row], wanted[row] = math.nan, math.inf
            yield u

    def start(self, u: Spectrum, counts: tuple[int, ...]) -> History:
        """Make up a past, by extrapolating back from trial substeps. Each round gains an order."""
        terms = [self._nonlinear(u)] * self.order
        for trials in range(1, self.order - 1):
            ahead = u, terms
            for _ in range(trials):
                ahead = self._substep(self._weights(counts), *ahead)
            terms = self._resample(ahead[1][: trials + 1], trials + np.arange(self.order)[:, None])
        return History(u, terms, counts)

    def frame(self, history: History, counts: tuple[int, ...]) -> tuple[History, list[float]]:
        """Advance by one frame, and estimate each simulation's relative error."""
        u, terms, earlier = history
        if counts != earlier:
            terms = self._resample(terms, np.outer(range(self.order), np.divide(earlier, counts)))
        weights = self._weights(counts)
        for _ in range(min(counts)):
            u, terms = self._substep(weights, u, terms)
        for substep in range(min(counts), max(counts)):
            moves, where = self.grid.column(np.greater(counts, substep)), self.grid.xp.where
            moved, moved_terms = self._substep(weights, u, terms)
            u = where(moves, moved, u)
            terms = [where(moves, *pair) for pair in zip(moved_terms, terms, strict=True)]
        # The first difference that the method leaves out is about the error of a substep.
        differences = terms
        for _ in range(self.order):
            differences = list(map(sub, differences, differences[1:]))
        sizes = zip(counts, self._norms(weights[-1] * differences[0]), self._norms(u), strict=True)
        # Shorter substeps would not cure rounding, which derivatives amplify on fine grids.
        rounding = 1.5e-8 * self.grid.highest
        errors = [count * max(error / (norm + 1e-15) - rounding, 0) for count, error, norm in sizes]
        return History(u + self._trace - self._trace, terms[: self.order], counts), errors

    def _substep(
        self, weights: list[Spectrum], u: Spectrum, terms: list[Spectrum]
    ) -> tuple[Spectrum, list[Spectrum]]:
        change = weights[1] * terms[0]
        for age in range(1, self.order):
            change += weights[age + 1] * terms[age]
        change += weights[0] * u
        return change, [self._nonlinear(change), *terms[: self.order]]

    def _ideal(self, count: int, error: float) -> float:
        """The substeps that would bring the error safely below the tolerance."""
        factor = 1.15 * (error / self.pde.tolerance) ** (1 / self.order)
        if 0.9 < factor < 1.05:
            return count  # Not worth new weights.
        return max(self.order, count * (max(factor, 0.8) if factor < 2 else 2))

    def _resample(self, terms: list[Spectrum], ages: Any) -> list[Spectrum]:
        """Interpolate terms of ages 0, 1, ... to `ages`, of shape (new term, simulation)."""
        known = range(len(terms))
        shares = np.ones((len(ages), len(terms), ages.shape[1]), np.float32)
        for node in known:
            for other in known:
                if other != node:
                    shares[:, node] *= (ages - other) / (node - other)
        return [_combine(row, terms) for row in self.grid.column(shares)]

    def _norms(self, spectrum: Spectrum) -> list[float]:
        rows = spectrum.reshape(len(spectrum), -1)
        return [abs(square) ** 0.5 for square in self.grid.xp.linalg.vecdot(rows, rows).tolist()]


def _weigh(pde: PDE, counts: tuple[int, ...]) -> list[Spectrum]:
    """The factor of `u`, then those of the terms: integrals of their Lagrange polynomials."""
    xp, step = pde.grid.xp, pde.grid.column(np.divide(pde.frame_step, counts))
    z = step * pde.linear()
    small = abs(z) < 0.02  # Here the recurrence cancels, and a series takes its place.
    divisor = xp.where(small, 1, z)
    moments = [xp.exp(z)]  # Then the integrals over [0, 1] of exp(z (1 - s)) s^(n - 1).
    for n in range(1, pde.order + 1):
        series = (1 + z / (n + 1) * (1 + z / (n + 2))) / n
        moments.append(xp.where(small, series, (max(n - 1, 1) * moments[-1] - 1) / divisor))
    lagrange = np.linalg.inv(np.vander(-np.arange(pde.order), increasing=True)).T.tolist()
    weights = [step * _combine(polynomial, moments[1:]) for polynomial in lagrange]
    # In strongly damped modes the highest difference adds only instability: fade it out.
    faded = weights[-1] * z.real**2 / (4 + z.real**2)
    for age in range(pde.order):
        weights[-1 - age] -= (-1) ** age * math.comb(pde.order - 1, age) * faded
    return [pde.grid.constant(weight) for weight in (moments[0], *weights)]


def _combine(factors: Sequence[Any], arrays: Sequence[Spectrum]) -> Spectrum:
    return sum(factor * array for factor, array in zip(factors, arrays, strict=True))
