"""The equations, each as u_t = linear * u + nonlinear(u) in Fourier space."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from typing import Any, ClassVar

from ogas_hpc.pdes.grid import Grid, Spectrum, Term


class PDE(ABC):
    """An equation on a periodic grid, for a batch of simulations that differ in `coefficient`."""

    dimensions: ClassVar[int] = 1
    fields: ClassVar[tuple[str, ...]] = ("u",)
    frame_step: ClassVar[float] = 1.0
    dealias: ClassVar[float] = 2 / 3
    """The share of the grid's modes that the nonlinear term acts on."""
    order: ClassVar[int] = 4
    """Of the time steps. Order 3 stays stable at longer ones."""
    tolerance: ClassVar[float] = 1e-4
    """Bound on a frame's estimated relative error."""

    def __init__(self, grid: Grid, coefficient: Any) -> None:
        self.grid, self.coefficient = grid, coefficient
        self.k = [2 * math.pi / self.length * modes for modes in grid.modes]

    @property
    def length(self) -> Any:
        return 1.0

    @classmethod
    def highest_mode(cls, points: int) -> int:
        dealiased = math.floor(cls.dealias * points / 2 - 1 + 1e-9)
        # A coarse grid cannot spare modes. It keeps them, and products are taken on a finer one.
        return max(dealiased, min(31 if cls.dimensions == 1 else 15, (points - 1) // 2))

    @abstractmethod
    def linear(self) -> Spectrum: ...

    @abstractmethod
    def nonlinear(self, u_hat: Spectrum) -> Spectrum: ...

    def least_substeps(self, u_hat: Spectrum) -> Iterable[float]:
        """Optional: spares each simulation finding a stable, accurate step by trial."""
        return repeat(1)

    @staticmethod
    def economise(coefficient: float, points: int, highest: int) -> tuple[int, int]:
        """Optional: fewer points and a lower highest mode, where they give the same result."""
        return points, highest


class KdV(PDE):
    """u_t = -0.0125 (u²/2)_x - 1.22e-6 u_xxx - 9.54e-10 u_xxxx"""

    tolerance = 5e-4

    def linear(self) -> Spectrum:
        return 1.220703125e-6j * self.k[0] ** 3 - 9.5367431640625e-10 * self.k[0] ** 4

    def nonlinear(self, u_hat: Spectrum) -> Spectrum:
        return self._convection * self.grid.to_spectral(self.grid.to_physical(u_hat) ** 2)

    @cached_property
    def _convection(self) -> Spectrum:
        return self.grid.constant(-0.0125 * 0.5j * self.k[0])


class KuramotoSivashinsky(PDE):
    """u_t = -growth Δu - damping (u_xxxx + u_yyyy) - strength (|∇u|² - its mean) / 2"""

    growth: ClassVar[float]
    damping: ClassVar[float]
    strength: ClassVar[float]

    def linear(self) -> Spectrum:
        return sum(self.growth * k**2 - self.damping * k**4 for k in self.k)

    def nonlinear(self, u_hat: Spectrum) -> Spectrum:
        squares = self.grid.slopes(u_hat)
        squares *= squares
        total = squares[:, :1] + squares[:, 1:] if self.dimensions == 2 else squares
        return self._without_mean * self.grid.to_spectral(total)

    @cached_property
    def _without_mean(self) -> Spectrum:
        factor = -self.strength / 2 * (2 * math.pi / self.length) ** 2
        return self.grid.constant(factor * (sum(k**2 for k in self.k) > 0))


class KS1D(KuramotoSivashinsky):
    growth, damping, strength = 6.4453125e-5, 5.7220458984375e-9, 2.34375e-4
    tolerance = 1e-3


class KS2D(KuramotoSivashinsky):
    """The coefficient is the domain's length."""

    dimensions = 2
    frame_step = 0.5
    growth = damping = strength = 1.0
    order, tolerance = 3, 6e-3

    @property
    def length(self) -> Any:
        return self.coefficient

    def least_substeps(self, u_hat: Spectrum) -> Iterable[float]:
        return repeat(4)

    @staticmethod
    def economise(coefficient: float, points: int, highest: int) -> tuple[int, int]:
        # Past wavenumber 3.2 in the state, and 3.8 in products, damping leaves next to nothing.
        waves = max(5 * math.ceil(coefficient / 5), 20) / (2 * math.pi)
        highest = min(highest, math.ceil(3.2 * waves))
        return min(points, highest + round(3.8 * waves)), highest


class GrayScott(PDE):
    """u_t = 2e-5 Δu + feed (1 - u) - uv²,  v_t = 1e-5 Δv - (feed + kill) v + uv²

    The coefficient is the domain's length.
    """

    dimensions = 2
    fields = ("u", "v")
    frame_step = 30.0
    dealias = 1 / 2
    tolerance = 2.5e-4
    feed, kill = 0.02, 0.046

    @property
    def length(self) -> Any:
        return self.coefficient

    def linear(self) -> Spectrum:
        laplacian = -sum(k**2 for k in self.k)
        rates = [2e-5 * laplacian - self.feed, 1e-5 * laplacian - self.feed - self.kill]
        return self.grid.xp.concatenate(rates, axis=1)

    def nonlinear(self, u_hat: Spectrum) -> Spectrum:
        state = self.grid.to_physical(u_hat)
        reaction = self.grid.to_spectral(state[:, :1] * state[:, 1:] ** 2)
        return self._signs * reaction + self._feed

    def least_substeps(self, u_hat: Spectrum) -> Iterable[float]:
        return repeat(14)

    @cached_property
    def _signs(self) -> Spectrum:
        ones = self.grid.xp.ones_like(self.grid.modes[0])
        return self.grid.constant(self.grid.xp.concatenate([-ones, ones], axis=1))

    @cached_property
    def _feed(self) -> Spectrum:
        feed = self.grid.xp.zeros_like(self._signs)
        feed[:, 0, 0, 0] = self.feed
        return feed


class Kolmogorov(PDE):
    """ω_t + ψ_y ω_x - ψ_x ω_y = νΔω - 0.2 ω - 4 cos 4y,  Δψ = ω

    The coefficient is ν.
    """

    dimensions = 2
    fields = ("vorticity",)
    frame_step = 0.2
    order, tolerance = 3, 2e-5

    @property
    def length(self) -> float:
        return 2 * math.pi

    def linear(self) -> Spectrum:
        return -self.coefficient * sum(k**2 for k in self.k) - 0.2

    def nonlinear(self, u_hat: Spectrum) -> Spectrum:
        change = self._advection(u_hat)
        change[:, 0, 0, 4] -= 2
        return change

    def least_substeps(self, u_hat: Spectrum) -> Iterable[float]:
        u, v = (self.grid.to_physical(factor * u_hat) for factor in self._velocity)
        speeds = self.grid.xp.amax(abs(u) + abs(v), axis=(1, 2, 3)).tolist()
        # The method's CFL limit is 0.72; viscosity allows a little more.
        return [self.frame_step * speed * self.grid.highest / 0.8 for speed in speeds]

    @cached_property
    def _velocity(self) -> list[Spectrum]:
        kx, ky = self.k
        stream = -1 / (kx**2 + ky**2).clip(min=1)
        return [self.grid.constant(1j * k * stream) for k in (ky, -kx)]

    @cached_property
    def _advection(self) -> Term:
        """Basdevant's form needs only u² - v² and uv, so four transforms in place of five."""
        kx, ky = self.k
        return self.grid.complex_square(self._velocity, [kx * ky, ky**2 - kx**2])
