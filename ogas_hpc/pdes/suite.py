"""The built-in problems: an equation, its initial conditions and its coefficient's range."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ogas_hpc.config.base import suggest
from ogas_hpc.domain import CampaignError, Parameter, Real, Shape
from ogas_hpc.pdes.equations import KS1D, KS2D, PDE, GrayScott, KdV, Kolmogorov
from ogas_hpc.pdes.initial import BLOBS, FOURIER, Family, sines

PAPER_GRID = 256
MOST_POINTS = 8192**2


class Coefficient(NamedTuple):
    name: str
    span: Callable[[float], tuple[float, float]]
    """The range that a grid resolves, given its modes as a share of the paper's (at most 1)."""


@dataclass(frozen=True)
class BuiltIn:
    pde: type[PDE]
    initial: Family
    coefficient: Coefficient | None = None
    warm_up: int = 0
    grid: int = 64
    least_grid: int = 16
    frames: int = 32
    held_out_frames: int = 51

    def points(self, grid: int | None) -> int:
        if grid is None:
            return self.grid
        most = round(MOST_POINTS ** (1 / self.pde.dimensions))
        if not self.least_grid <= grid <= most:
            raise CampaignError(
                f"this solver cannot work with {grid} points per axis",
                f"choose from {self.least_grid} to {most}, or leave it out for {self.grid}",
                key="problem.grid",
            )
        return grid

    def shape(self, points: int) -> Shape:
        return (len(self.pde.fields), *[points] * self.pde.dimensions)

    def parameters(self, points: int) -> dict[str, Parameter]:
        if not self.coefficient:
            return dict(self.initial.parameters)
        share = min(self.pde.highest_mode(points) / self.pde.highest_mode(PAPER_GRID), 1)
        low, high = (float(f"{end:.3g}") for end in self.coefficient.span(share))
        return {self.coefficient.name: Real(low, high), **self.initial.parameters}


SUITE = {
    "kdv1d": BuiltIn(KdV, sines(0.5), grid=128, frames=77, held_out_frames=77),
    "ks1d": BuiltIn(KS1D, sines(1), grid=128, least_grid=64, frames=77, held_out_frames=77),
    "ks2d": BuiltIn(
        KS2D, FOURIER, Coefficient("length", lambda share: (10, min(168 * share, 130))), warm_up=199
    ),
    "gray_scott": BuiltIn(
        GrayScott,
        BLOBS,
        Coefficient("length", lambda share: (0.5, max(10 * share**1.45, 0.75))),
        warm_up=49,
    ),
    "kolmogorov": BuiltIn(
        Kolmogorov,
        FOURIER,
        Coefficient("viscosity", lambda share: (0.003 / share, 0.008 / share)),
        warm_up=49,
    ),
}


def look_up(name: str) -> BuiltIn:
    if name not in SUITE:
        raise CampaignError(
            f'no built-in solver is called "{name}"',
            f'{suggest(name, SUITE)} (your own is named as "file.py:function")',
            key="problem.solver",
        )
    return SUITE[name]
