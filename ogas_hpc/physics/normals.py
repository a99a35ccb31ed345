"""A surface's normals: whether they are unit vectors, and which way they point.

A force needs them out of the body, and solvers differ. The mesh's other points lie in the fluid, so
the side that they are on is the outside.
"""

import numpy as np
from torch import Tensor

from ogas_hpc.config.quantities import QuantitySettings
from ogas_hpc.domain import Array, CampaignError, MeshKind
from ogas_hpc.physics.samples import Mesh

_STRETCHED = 0.05
_PROBES, _SPARSE = 24, 61
_NEAR = 3
"""In distances to the nearest point: how far the other side must be empty."""
_SQUARELY = 0.5
"""The cosine above which a point lies off the surface, and not along it."""


class Normals:
    """Those of one quantity, on one mesh or on a batch."""

    def __init__(self, name: str, settings: QuantitySettings, kind: MeshKind, mesh: Mesh) -> None:
        self._table, self._feature = f"quantities.{name}", settings.normal
        features, row = _batched(mesh.features), kind.features.index
        self._positions = _batched(mesh.positions)
        self._vectors = features[:, [row(f"{self._feature}_{at}") for at in range(kind.dimensions)]]
        areas = features[:, row(settings.area)] if settings.area else _array(mesh.weights)
        self._off = areas.reshape(len(features), -1) == 0
        self._on = ~self._off
        if settings.region:
            self._on &= _batched(mesh.regions)[:, kind.regions.index(settings.region)] > 0

    def check(self, *, need_side: bool) -> None:
        """What a few drawn points can show. Another length would scale the result, unnoticed."""
        lengths = np.linalg.norm(self._vectors, axis=1)[self._on]
        lengths = lengths[lengths > 0]
        # The median, since normals that were averaged at corners are shorter.
        if len(lengths) and abs((length := np.median(lengths)) - 1) > _STRETCHED:
            cause = f'the feature "{self._feature}" has vectors of length {length:.3g}'
            fix = "give unit normals, and the surface that each point stands for as `area`"
            raise CampaignError(cause, fix, key=f"{self._table}.normal")
        if need_side and not self._off.any():
            raise self._undecided("every point has an area, so none lies off the surface")

    def sign(self) -> int:
        """1 if they point out of the body, -1 if into it, and 0 without any. For whole meshes."""
        votes = self._votes()
        fewer, more = sorted([votes.count(1), votes.count(-1)])
        if self._on.any() and (3 * more <= len(votes) or 8 * fewer > more):
            raise self._undecided("the points with no area are not all on one side of the surface")
        return int(np.sign(sum(votes)))

    def guess(self) -> int:
        """The same from drawn points, or 0 if they are too few. A thin body can mislead it."""
        return int(np.sign(sum(self._votes())))

    def _votes(self) -> list[int]:
        votes = []
        for positions, vectors, on, off in zip(
            self._positions, self._vectors, self._on, self._off, strict=True
        ):
            others, surface = positions.compress(off, axis=1), np.flatnonzero(on)
            probes = np.random.default_rng(0).permutation(surface)[:_PROBES]
            votes += [_side(_around(positions[:, at], others), vectors[:, at]) for at in probes]
        return votes

    def _undecided(self, why: str) -> CampaignError:
        return CampaignError(
            f"the mesh does not show which way the normals point: {why}",
            "set it to true if they point out of the body, or to false if out of the fluid",
            key=f"{self._table}.outward",
        )


def _around(place: Array, others: Array) -> Array:
    """Offsets to those that may be near. A few of them bound the search along the first axis."""
    some = np.linalg.norm(others[:, ::_SPARSE] - place[:, None], axis=0)
    reach = _NEAR * some[some > 0].min(initial=np.inf)
    return np.asarray(others[:, np.abs(others[0] - place[0]) <= reach] - place[:, None])


def _side(offsets: Array, normal: Array) -> int:
    """1 if the nearest points are in front of a normal, -1 if behind it, and 0 if unclear."""
    squares = np.einsum("ij,ij->j", offsets, offsets)
    squares[squares == 0] = np.inf
    if (least := squares.min(initial=np.inf)) == np.inf:
        return 0
    near = squares <= _NEAR**2 * least
    cosines = normal @ offsets[:, near] / np.sqrt(squares[near])
    nearest = cosines[squares[near].argmin()]
    side = 1 if nearest > 0 else -1
    return side if abs(nearest) > _SQUARELY and (side * cosines).min() > -_SQUARELY else 0


def _array(values: Array | Tensor) -> Array:
    return values.cpu().numpy() if isinstance(values, Tensor) else np.asarray(values[..., :])


def _batched(rows: Array | Tensor) -> Array:
    return _array(rows).reshape(-1, *rows.shape[-2:])
