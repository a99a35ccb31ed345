"""Which of a training run's points go to the buffer, and in what order."""

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Array, Geometry, MeshKind
from ogas_hpc.domain.parcel import pack
from ogas_hpc.domain.strata import Strata, allot, fronts, stratify
from ogas_hpc.solvers.meshes import MeshFrame

_RUNS, _RUNS_PER_WORKER = 64, 8
"""The buffer should hold at least so many runs."""
_FRAMES = 16
"""Stands for the length of a transient run, which is not known when it starts."""


def most_points(campaign: Campaign, channels: int, kind: MeshKind) -> int:
    frames = 1 if campaign.problem.kind == "steady" else max(_FRAMES, campaign.window)
    rows = frames * channels + kind.dimensions + len(kind.features) + len(kind.regions) + 1
    room = campaign.buffer.size // max(_RUNS, _RUNS_PER_WORKER * campaign.in_flight)
    return campaign.mesh.keep or max(campaign.mesh.points, room // (4 * rows))


def appeal(campaign: Campaign, kind: MeshKind, strata: Strata) -> Array:
    favour = {kind.regions.index(name): share for name, share in campaign.mesh.favour.items()}
    return strata.appeal(campaign.mesh.draw, favour)


def thin(campaign: Campaign, channels: int, kind: MeshKind, strata: Strata) -> Strata:
    return strata.thinned(appeal(campaign, kind, strata), most_points(campaign, channels, kind))


class Subset:
    """The same points of every frame of a run, chosen by its first mesh."""

    def __init__(self, campaign: Campaign, first: MeshFrame, random: np.random.Generator) -> None:
        self._order: Array | None = None
        if not (strata := first.strata):
            order, whole = stratify(first.geometry, random)
            strata = thin(campaign, len(first.values), first.kind, whole)
            self._order = np.concatenate([order[front] for front in fronts(whole, strata)])
        points = campaign.mesh.points
        shares = allot(appeal(campaign, first.kind, strata), strata.kept, points) / points
        self._strata, self._table = strata, np.stack([strata.kept, strata.sizes, shares])

    def values(self, values: Array) -> Array:
        return values if self._order is None else values.take(self._order, axis=-1)

    def parcel(self, mesh: Geometry) -> Array:
        if self._order is None:
            nodes = (self._strata.sizes / self._strata.kept).repeat(self._strata.kept)
            return pack(mesh, self._table, np.average(mesh.positions, axis=1, weights=nodes))
        arrays = mesh.positions, mesh.features, mesh.regions, mesh.weights
        centre = mesh.positions.mean(axis=1, dtype=np.float64)
        return pack(Geometry(*map(self.values, arrays)), self._table, centre)
