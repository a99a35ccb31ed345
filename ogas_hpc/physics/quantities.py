"""Integrated quantities. Each is a sum over points, so chunks add up and draws estimate it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.config.quantities import QuantitySettings
from ogas_hpc.domain import Array, CampaignError, Problem
from ogas_hpc.physics.functions import UsersFunction
from ogas_hpc.physics.lattice import Lattice
from ogas_hpc.physics.laws import Laws
from ogas_hpc.physics.normals import Normals
from ogas_hpc.physics.samples import Mesh, Points, grid_arguments, sent

_CHUNK = 2**20
"""Values of one field that are worked on at once."""


@dataclass
class _Domain:
    """A grid, or a chunk of a mesh."""

    weights: Tensor | float
    nodes: Tensor | float
    regions: dict[str, Tensor]
    arguments: dict[str, Any]


class Quantities:
    def __init__(self, problem: Problem, laws: Laws) -> None:
        self._problem, self._laws, self.settings = problem, laws, laws.quantities
        self.names = tuple(self.settings)
        self._lattice = None if problem.mesh else Lattice(problem, laws.physics)
        self._sides: dict[str, int] = {}
        """Which way each force's normals point, for drawn points. Shared with those of `only`."""

    def __bool__(self) -> bool:
        return bool(self.names)

    def measure(
        self,
        frames: Tensor,
        units: Array,
        geometry: Mesh | None = None,
        nodes: Array | Tensor | None = None,
    ) -> Tensor:
        """Map (..., batch, *frame), in the solver's units, to (..., batch, quantities).

        The geometry is one mesh, or has a batch axis. `nodes` weights points that were drawn.
        """
        axes = len(self._problem.shape or ()) + bool(self._problem.mesh)
        batches = frames.reshape(-1, *frames.shape[-axes - 1 :])
        sums = frames.new_zeros((*batches.shape[:2], len(self.names)), dtype=torch.float64)
        points = Points(self._problem, units, sums)
        integrals = [
            _Integral(name, each, points, self._problem, self._sign(name, geometry, nodes is None))
            for name, each in self.settings.items()
        ]
        for chunk, domain in self._domains(batches, points, geometry, nodes, sums):
            for batch, totals in zip(batches[..., chunk], sums, strict=True):
                values = batch.double().unbind(1)
                fields = dict(zip(self._problem.channels, values, strict=True))
                for total, integral in zip(totals.T, integrals, strict=True):
                    total += integral(fields, domain, self._lattice).flatten(1).sum(1)
        return sums.view(*frames.shape[:-axes], len(self.names))

    def only(self, *names: str) -> "Quantities":
        kept = {name: self.settings[name] for name in names}
        fewer = Quantities(self._problem, self._laws.model_copy(update={"quantities": kept}))
        fewer._sides = self._sides
        return fewer

    def require(self, mesh: Mesh) -> None:
        """Refuse a user's mesh that lacks what is integrated over. A missing feature is NaN."""
        kind = self._problem.mesh
        assert kind
        for name, quantity in self.settings.items():
            region, needed = quantity.region, [quantity.area] if quantity.area else []
            if region and not mesh.regions[..., kind.regions.index(region), :].any():
                cause = f'{name} is taken over the region "{region}", which is empty'
                raise CampaignError(cause, f'give regions={{"{region}": ...}}, as the solver does')
            needed += [f"{quantity.normal}_0"] * bool(quantity.pressure or quantity.velocity)
            for feature in needed:
                if math.isnan(mesh.features[..., kind.features.index(feature), :].sum()):
                    cause = f'{name} needs the feature "{feature.removesuffix("_0")}"'
                    raise CampaignError(cause, "give it among features, as the solver does")
        self.check_normals(mesh)

    def check_normals(self, mesh: Mesh) -> None:
        for name, quantity in self.settings.items():
            if quantity.pressure or quantity.velocity:
                self._normals(name, mesh).check(need_side=quantity.needs_side)

    def _normals(self, name: str, mesh: Mesh | None) -> Normals:
        assert mesh and self._problem.mesh
        return Normals(name, self.settings[name], self._problem.mesh, mesh)

    def _sign(self, name: str, mesh: Mesh | None, whole: bool) -> int:
        """What turns a force's normals out of the body."""
        if not self.settings[name].needs_side:
            return -1 if self.settings[name].outward is False else 1
        # The nearest of a few drawn points may lie beyond a thin body, so a whole mesh overrules.
        side = self._sides.get(name, 0)
        if whole:
            side = self._normals(name, mesh).sign() or side
        elif not side:
            side = self._normals(name, mesh).guess()
        self._sides[name] = side
        return side or 1

    def _domains(
        self, batches: Tensor, points: Points, geometry: Mesh | None, nodes: Any, like: Tensor
    ) -> Iterator[tuple[slice, _Domain]]:
        if self._lattice:
            volume = self._lattice.volumes(like) * math.prod(self._lattice.spacings(points.named))
            yield slice(None), _Domain(volume, 1, {}, grid_arguments(self._lattice, points, like))
            return
        mesh = self._problem.mesh
        assert mesh and geometry
        size = max(_CHUNK // batches.shape[1], 1)
        for chunk in (slice(at, at + size) for at in range(0, batches.shape[-1], size)):
            positions, features, regions = (
                sent(rows[..., chunk], like).unbind(-2)
                for rows in (geometry.positions, geometry.features, geometry.regions)
            )
            arguments = {
                "point": points.named,
                "positions": positions,
                "features": dict(zip(mesh.features, features, strict=True)),
            }
            weights = sent(geometry.weights[..., chunk], like)
            counts = 1 if nodes is None else sent(nodes[..., chunk], like)
            inside = dict(zip(mesh.regions, regions, strict=True))
            yield chunk, _Domain(weights, counts, inside, arguments)


class _Integral:
    """One quantity at a batch's points."""

    def __init__(
        self, name: str, settings: QuantitySettings, points: Points, problem: Problem, sign: int
    ) -> None:
        self._sign = sign
        self._table, self._settings, self._points = f"quantities.{name}", settings, points
        self._scale = self._at_points("scale", settings.scale, ())
        if problem.mesh and settings.kind in ("drag", "lift", "moment"):
            axes = problem.mesh.dimensions
            usual = np.eye(3)[("drag", "lift", "moment").index(settings.kind), :axes]
            direction = self._at_points("direction", settings.direction or usual, (axes,))
            self._direction = torch.nn.functional.normalize(direction, dim=0)
            self._about = self._at_points("about", settings.about or np.zeros(axes), (axes,))

    def __call__(
        self, fields: dict[str, Tensor], domain: _Domain, lattice: Lattice | None
    ) -> Tensor:
        """What each point adds."""
        settings, arguments = self._settings, domain.arguments
        if settings.function:
            density = self._users(settings.function, fields, arguments)
        elif settings.velocity:
            density = self._flux([fields[name] for name in settings.velocity], arguments, lattice)
            density = density * fields[settings.field] if settings.field else density
        elif settings.field:
            density = fields[settings.field]
        else:
            density = self._force(fields, arguments)
        measure = arguments["features"][settings.area] if settings.area else domain.weights
        added: Tensor = self._scale * domain.nodes * measure * density
        if settings.region:
            return torch.where(domain.regions[settings.region] > 0, added, 0)
        return added

    def _flux(
        self, velocity: list[Tensor], arguments: dict[str, Any], lattice: Lattice | None
    ) -> Tensor:
        if not lattice:
            return (torch.stack(velocity) * self._normal(arguments, velocity[0])).sum(0)
        axis, spacings = self._settings.axis, lattice.spacings(arguments["point"])
        section = lattice.section(axis, self._settings.at, velocity[axis])
        return velocity[axis] * section / spacings[axis]

    def _force(self, fields: dict[str, Tensor], arguments: dict[str, Any]) -> Tensor:
        settings, like = self._settings, next(iter(fields.values()))
        traction = like.new_zeros(len(self._direction), *like.shape)
        if settings.pressure:
            traction -= self._sign * fields[settings.pressure] * self._normal(arguments, like)
        if settings.shear:
            traction += torch.stack([fields[name] for name in settings.shear])
        if settings.kind == "moment":
            arm = torch.stack([x.expand_as(like) for x in arguments["positions"]]) - self._about
            if len(arm) == 2:
                return arm[0] * traction[1] - arm[1] * traction[0]
            traction = torch.cross(arm, traction, dim=0)
        return (traction * self._direction).sum(0)

    def _normal(self, arguments: dict[str, Any], like: Tensor) -> Tensor:
        names = (f"{self._settings.normal}_{axis}" for axis in range(len(arguments["positions"])))
        return torch.stack([arguments["features"][name].expand_as(like) for name in names])

    def _users(
        self, reference: str, fields: dict[str, Tensor], arguments: dict[str, Any]
    ) -> Tensor:
        function = UsersFunction(reference, f"{self._table}.function")
        density = function(fields=fields, **arguments)
        shape = next(iter(fields.values())).shape
        if not isinstance(density, Tensor) or density.shape != shape:
            found = tuple(density.shape) if isinstance(density, Tensor) else type(density).__name__
            fix = f"return the density to integrate: a tensor shaped like a field, {tuple(shape)}"
            raise function.refusal(f"returned {found}", fix)
        return density

    def _at_points(self, key: str, given: Any, shape: tuple[int, ...]) -> Tensor:
        if not isinstance(given, str):
            return self._points.columns(np.array([given]))
        function = UsersFunction(given, f"{self._table}.{key}")
        return self._points.columns(function.of_points(self._points.each, shape))
