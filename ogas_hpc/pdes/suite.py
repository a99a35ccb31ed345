"""The built-in problems: an equation, its initial conditions and its coefficient's range."""

from collections.abc import Callable
from dataclasses import dataclass

from ogas_hpc.config.base import suggest
from ogas_hpc.domain import CampaignError, Parameter, Real, Shape
from ogas_hpc.pdes import equations, initial

PAPER_GRID = 256


@dataclass(frozen=True)
class BuiltIn:
    pde: type[equations.PDE]
    initial: initial.Family
    coefficient: str | None = None
    coefficient_range: Callable[[float], tuple[float, float]] | None = None
    """Takes the grid as a share of the paper's, at most 1."""
    warm_up: int = 0
    grid: int = 64
    least_grid: int = 16
    frames: int = 32
    held_out_frames: int = 51

    def points(self, grid: int | None) -> int:
        if grid is not None and grid < self.least_grid:
            raise CampaignError(
                f"{grid} points per axis cannot resolve this problem",
                f"raise it to {self.least_grid} or more",
                key="problem.grid",
            )
        return grid or self.grid

    def shape(self, grid: int) -> Shape:
        return (len(self.pde.fields), *[grid] * self.pde.dimensions)

    def parameters(self, grid: int) -> dict[str, Parameter]:
        if not (self.coefficient and self.coefficient_range):
            return dict(self.initial.parameters)
        low, high = (
            float(f"{end:.3g}") for end in self.coefficient_range(min(grid / PAPER_GRID, 1))
        )
        return {self.coefficient: Real(low, high), **self.initial.parameters}


SUITE = {
    "kdv1d": BuiltIn(equations.KdV, initial.sines(0.5), grid=128, frames=77, held_out_frames=77),
    "ks1d": BuiltIn(
        equations.KS1D, initial.sines(1), grid=128, least_grid=64, frames=77, held_out_frames=77
    ),
    "ks2d": BuiltIn(
        equations.KS2D, initial.FOURIER, "length", lambda share: (10, 130 * share**0.8), warm_up=199
    ),
    "gray_scott": BuiltIn(
        equations.GrayScott, initial.BLOBS, "length", lambda share: (0.5, 10 * share), warm_up=49
    ),
    "kolmogorov": BuiltIn(
        equations.Kolmogorov,
        initial.FOURIER,
        "viscosity",
        lambda share: (0.003 / share**1.5, 0.008 / share**1.5),
        warm_up=49,
    ),
}


def look_up(name: str) -> BuiltIn:
    if name not in SUITE:
        raise CampaignError(
            f'no built-in solver is called "{name}"',
            f'{suggest(name, SUITE)} (or name your own as "file.py:function")',
            key="problem.solver",
        )
    return SUITE[name]
