"""A simulation's mesh, checked and followed from frame to frame."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import astuple, replace

from ogas_hpc.domain import Geometry, MeshKind, Shape
from ogas_hpc.domain.frame import Frame
from ogas_hpc.domain.mesh import geometry_of, kind_of
from ogas_hpc.domain.strata import Strata
from ogas_hpc.solvers.errors import SimulationError, malformed

_FARTHEST = 1e4
"""In its own widths. A mesh there still has a thousand distinct coordinates along an axis."""


class CheckedFrame(Frame):
    """Its values are known to be finite float32."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MeshFrame(CheckedFrame):
    """A checked frame on a mesh. While the mesh stands still, `geometry` is one object."""

    kind: MeshKind
    geometry: Geometry
    strata: Strata | None = None
    """Set if the points are a subset already, as an archive serves them."""


def shape_and_kind(frame: Frame) -> tuple[Shape, MeshKind | None]:
    """What a checked frame says of the problem."""
    if isinstance(frame, MeshFrame):
        return frame.values.shape[:1], frame.kind
    return frame.values.shape, None


def require_alike(kind: MeshKind | None, others: MeshKind | None, number: int) -> None:
    if kind != others:
        raise malformed(
            f"frame {number} is on {in_words(kind)}, and others on {in_words(others)}",
            "give all simulations a grid, or meshes with the same features and regions",
        )


def in_words(kind: MeshKind | None) -> str:
    if not kind:
        return "a grid"
    named = {"features": kind.features, "regions": kind.regions}
    parts = [f"the {what} {', '.join(names)}" for what, names in named.items() if names]
    return f"a {kind.dimensions}D mesh" + " with " * bool(parts) + " and ".join(parts)


def between(before: Geometry, after: Geometry, share: float) -> Geometry:
    if before is after or share >= 1:
        return after
    moving = ("positions", "features", "weights")
    return replace(
        before, **{k: (1 - share) * getattr(before, k) + share * getattr(after, k) for k in moving}
    )


class MeshFollower:
    """Only a steady solver, whose last frame alone counts, may change its number of points."""

    def __init__(self, steady: bool) -> None:
        self._steady, self._weighted = steady, False
        self.kind: MeshKind | None = None
        self.geometry: Geometry | None = None

    def follow(self, frame: Frame, shape: Shape, number: int) -> None:
        """Take in the mesh, if any, of a frame whose values have `shape`."""
        if frame.positions is not None:
            try:
                self._move(frame, number)
            except ValueError as error:
                raise SimulationError("shape", f"frame {number}: {error}") from error
        if self.geometry and shape[1:] != (points := self.geometry.weights.shape):
            fix = "transpose them to" if shape[:1] == points else "give them as"
            cause = f"frame {number} has values of shape {shape}, on a mesh of {points[0]} points"
            vectors = "; each component of a vector is a field" * (len(shape) > 2)
            raise malformed(cause, f"{fix} (channels, points){vectors}")

    def _move(self, frame: Frame, number: int) -> None:
        kind, last = kind_of(frame), self.geometry
        if number:
            require_alike(kind, self.kind, number)
        geometry, weighted = geometry_of(frame, kind), frame.weights is not None
        extent, reach = np.ptp(geometry.positions, axis=1).max(), abs(geometry.positions).max()
        if 0 < extent < reach / _FARTHEST:
            cause = f"the mesh is {extent:g} wide and {reach:g} from the origin"
            raise ValueError(f"{cause}, where float32 blurs it; subtract a point near it")
        if last and not self._steady:
            if weighted != self._weighted:
                raise ValueError("only some frames have weights; give them along with positions")
            if len(last.weights) != len(geometry.weights):
                raise ValueError(
                    f"the mesh had {len(last.weights)} points, and now {len(geometry.weights)}; "
                    "a step is learned point by point, so interpolate all frames onto one mesh"
                )
        if not (last and all(map(np.array_equal, astuple(last), astuple(geometry)))):
            self.geometry = geometry
        self.kind, self._weighted = kind, weighted
