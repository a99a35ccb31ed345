"""Krogstad's fourth-order exponential Runge-Kutta method, with error control."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ogas_hpc.domain import Array
from ogas_hpc.pdes.equations import PDE
from ogas_hpc.pdes.grid import Spectrum

MOST_SUBSTEPS = 4096
"""A simulation that needs more in one frame has blown up."""


class Weights(NamedTuple):
    half_decay: Spectrum
    decay: Spectrum
    a21: Spectrum
    a32: Spectrum
    a41: Spectrum
    a43: Spectrum
    b23: Spectrum
    b4: Spectrum


class Stepper:
    """Each simulation takes its own number of substeps, so none depends on its neighbours."""

    def __init__(self, pde: PDE) -> None:
        self.pde, self.grid = pde, pde.grid
        self._linear = pde.linear()
        self._weights: dict[bytes, Weights] = {}

    def frames(self, u: Spectrum) -> Iterator[Spectrum]:
        slope = self.pde.nonlinear(u)
        wanted = np.ones(len(u))
        while True:
            wanted = np.maximum(wanted, self.pde.least_substeps(u))
            while True:
                blown_up = ~(wanted <= MOST_SUBSTEPS)
                counts = np.where(blown_up, 1, wanted)
                new, new_slope, error = self.frame(u, slope, counts)
                excess = np.nan_to_num(error / self.pde.tolerance, nan=np.inf)
                # The estimate falls as the cube of the substep. Aim below the bound.
                ideal = np.ceil(counts * np.clip(1.1 * np.cbrt(excess), 0.5, 3))
                again = (excess > 1) & ~blown_up
                if not again.any():
                    break
                wanted = np.where(again, ideal, wanted)
            u, slope, wanted = new, new_slope, np.where(blown_up, np.inf, ideal)
            if blown_up.any():
                u[self.grid.array(blown_up)] = math.nan
            yield u

    def frame(
        self, u: Spectrum, slope: Spectrum, counts: Array
    ) -> tuple[Spectrum, Spectrum, Array]:
        """Advance one frame. Return the state, its nonlinear term and the relative error."""
        weights = self._weigh(counts)
        state = u, slope, self.grid.xp.zeros_like(u)
        fewest = counts.min()
        for substep in range(int(counts.max())):
            new = self._substep(weights, *state)
            if substep >= fewest:
                waiting = self.grid.array(substep >= counts)
                for moved, old in zip(new, state, strict=True):
                    moved[waiting] = old[waiting]
            state = new
        u, slope, drift = state
        return u, slope, self._norm(weights.b4 * drift) / np.maximum(self._norm(u), 1e-15)

    def _substep(
        self, w: Weights, u: Spectrum, n1: Spectrum, drift: Spectrum
    ) -> tuple[Spectrum, Spectrum, Spectrum]:
        nonlinear = self.pde.nonlinear
        halfway = w.half_decay * u + w.a21 * n1
        d2 = nonlinear(halfway) - n1
        d3 = nonlinear(halfway + w.a32 * d2) - n1
        euler = w.decay * u + w.a41 * n1
        n4 = nonlinear(euler + w.a43 * d3)
        new = euler + w.b23 * (d2 + d3) + w.b4 * (n4 - n1)
        slope = nonlinear(new)
        # With `slope` in place of `n4` the method is of third order: a free error estimate.
        return new, slope, drift + (slope - n4)

    def _weigh(self, counts: Array) -> Weights:
        key = counts.tobytes()
        if key not in self._weights:
            if len(self._weights) >= 8:
                del self._weights[next(iter(self._weights))]
            shape = (-1, 1, *[1] * self.grid.dimensions)
            h = self.grid.array(self.pde.frame_step / counts).reshape(shape)
            half_decay, half1, half2, _ = self._phi(h / 2 * self._linear)
            decay, phi1, phi2, phi3 = self._phi(h * self._linear)
            stages = half1 / 2, half2, phi1, 2 * phi2, 2 * phi2 - 4 * phi3, 4 * phi3 - phi2
            factors = half_decay, decay, *(h * stage for stage in stages)
            self._weights[key] = Weights(*map(self.grid.constant, factors))
        return self._weights[key]

    def _phi(self, z: Spectrum) -> list[Spectrum]:
        """exp(z), then φ1 to φ3. Near zero, where the recurrence cancels, by their series."""
        xp = self.grid.xp
        small = abs(z) < 1e-2
        divisor = xp.where(small, 1, z)
        phis = [xp.exp(z)]
        for order in (1, 2, 3):
            series = (1 + z / (order + 1) * (1 + z / (order + 2))) / math.factorial(order)
            phis.append(
                xp.where(small, series, (phis[-1] - 1 / math.factorial(order - 1)) / divisor)
            )
        return phis

    def _norm(self, spectrum: Spectrum) -> Array:
        squares = (abs(spectrum) ** 2).reshape(len(spectrum), -1).sum(axis=1)
        return np.asarray(np.sqrt(self.grid.numpy(squares)), dtype=float)
