"""What equations say about frames, in the solver's units."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.domain import Array, Problem
from ogas_hpc.pdes.gpu import TorchGrid
from ogas_hpc.pdes.suite import look_up
from ogas_hpc.physics.functions import UsersFunction
from ogas_hpc.physics.lattice import Lattice
from ogas_hpc.physics.samples import Points, check_axes, grid_arguments
from ogas_hpc.physics.smooth import gradient


class BuiltInMotion:
    """A built-in solver's own terms."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        assert problem.shape is not None
        built_in, points = look_up(problem.name), problem.shape[1]
        self._pde, highest = built_in.pde, built_in.pde.highest_mode(points)
        names = (built_in.coefficient.name,) if built_in.coefficient else ()
        self._problem = replace(problem, conditioning=names)
        finer = max(points, math.floor(2 * (highest + 1) / self._pde.dealias))
        self._frames, self._products = (
            TorchGrid(size, self._pde.dimensions, highest, str(device)) for size in (points, finer)
        )

    def later(self, start: Tensor, guess: Tensor, units: Array, substeps: int) -> Tensor:
        coefficients = Points(self._problem, units, start.double()).named.values()
        pde = self._pde(self._products, next((each[:, None] for each in coefficients), None))
        step = pde.frame_step / substeps
        decay = self._products.constant(torch.exp(pde.linear() * step / 2))
        spectrum = self._frames.to_spectral(start)
        end: Tensor = self._frames.to_physical(
            _runge_kutta(pde.nonlinear, spectrum, step, substeps, decay)
        )
        return end


class UsersMotion:
    """A function that gives the rates of change of fields on a grid."""

    def __init__(self, problem: Problem, physics: PhysicsSettings, interval: float) -> None:
        self._function = UsersFunction(physics.equation or "", "physics.equation")
        self._problem, self._interval = problem, interval
        self._lattice, self._names = Lattice(problem, physics), problem.channels

    def later(self, start: Tensor, guess: Tensor, units: Array, substeps: int) -> Tensor:
        """Where the equation is silent, at edges and in fields with no rate, go to `guess`."""
        arguments = grid_arguments(self._lattice, Points(self._problem, units, start), start)
        steady_pace = (guess - start) / self._interval

        def rates(frames: Tensor) -> Tensor:
            given = self._function(fields=_named(self._names, frames), **arguments)
            inner, result = _interior(self._lattice, arguments["d"].reach), steady_pace.clone()
            for name, rate in self._checked(given, start[:, 0].shape).items():
                result[:, self._names.index(name)][inner] = rate[inner]
            return result

        return _runge_kutta(rates, start, self._interval / substeps, substeps, 1)

    def _checked(self, given: Any, shape: torch.Size) -> Mapping[str, Tensor]:
        if not (isinstance(given, Mapping) and given):
            found = type(given).__name__
        elif unknown := given.keys() - self._names:
            found = f"the keys {sorted(map(str, unknown))}"
        elif any(not isinstance(rate, Tensor) or rate.shape != shape for rate in given.values()):
            found = "a rate that is not a tensor shaped like a field"
        else:
            return given
        fix = f"return a dict from any of {', '.join(self._names)} to its rate of change"
        raise self._function.refusal(f"returned {found}", fix)


class UsersBalance:
    """A function that gives a steady problem's residuals."""

    def __init__(self, problem: Problem, physics: PhysicsSettings) -> None:
        self._function = UsersFunction(physics.equation or "", "physics.equation")
        self._problem, self._names = problem, problem.channels
        self.lattice = None if problem.mesh else Lattice(problem, physics)

    def on_grid(self, frames: Tensor, units: Array) -> Tensor:
        """(batch, values): all the residuals, scaled so that their norm is that of their RMSs."""
        assert self.lattice
        arguments = grid_arguments(self.lattice, Points(self._problem, units, frames), frames)
        terms = self._terms(frames, arguments)
        inner, whole = _interior(self.lattice, arguments["d"].reach), frames[:, 0].shape
        return _joined([term[inner] if term.shape == whole else term for term in terms])

    def on_mesh(self, frames: Tensor, units: Array, cloud: Any, shares: Tensor) -> Tensor:
        """The same, where `frames` were computed from `cloud.positions`."""
        mesh = self._problem.mesh
        assert mesh

        @cache  # A tensor is its own key, so d(u, 0) and d(u, 1, 1) share a pass.
        def slopes(values: Tensor) -> tuple[Tensor, ...]:
            return gradient(values, cloud.positions).unbind(1)

        def d(values: Tensor, *axes: int) -> Tensor:
            check_axes(axes, mesh.dimensions)
            for axis in sorted(axes):
                values = slopes(values)[axis]
            return values

        arguments = {
            "point": Points(self._problem, units, frames).named,
            "positions": cloud.positions.unbind(1),
            "features": _named(mesh.features, cloud.features),
            "regions": _named(mesh.regions, cloud.regions > 0),
            "d": d,
        }
        terms, roots = self._terms(frames, arguments), shares[:, 0].sqrt()
        return _joined([term * roots if term.shape == roots.shape else term for term in terms])

    def _terms(self, frames: Tensor, arguments: dict[str, Any]) -> list[Tensor]:
        given = self._function(fields=_named(self._names, frames), **arguments)
        terms = list(given) if isinstance(given, list | tuple) and given else [given]
        if not all(isinstance(term, Tensor) and term.shape[:1] == (len(frames),) for term in terms):
            fix = (
                "return the residual, a tensor with the batch as its first axis, or a list of them"
            )
            raise self._function.refusal(f"returned a {type(given).__name__} of no use", fix)
        return terms


def _named(names: tuple[str, ...], rows: Tensor) -> dict[str, Tensor]:
    return dict(zip(names, rows.unbind(1), strict=True))


def _joined(terms: list[Tensor]) -> Tensor:
    rows = (term.reshape(len(term), -1) for term in terms)
    return torch.cat([row / math.sqrt(max(row.shape[1], 1)) for row in rows], 1)


def _interior(lattice: Lattice, reach: int) -> tuple[slice, ...]:
    margin = 0 if lattice.periodic else reach
    return (slice(None), *(slice(margin, cells - margin) for cells in lattice.cells))


def _runge_kutta(
    rate: Callable[[Tensor], Tensor], u: Tensor, step: float, count: int, decay: Tensor | float
) -> Tensor:
    """Of fourth order. `decay` is what a linear part does in half a step, which is then exact."""
    for _ in range(count):
        first, u = decay * rate(u), decay * u
        second = rate(u + step / 2 * first)
        third = rate(u + step / 2 * second)
        fourth = rate(decay * (u + step * third))
        u = decay * (u + step / 6 * (first + 2 * (second + third))) + step / 6 * fourth
    return u
