"""A rank's gather on meshes: the same few slices of a window's frames and of their mesh."""

from collections.abc import Sequence

import numpy as np

from ogas_hpc.domain import Array, Drawn, MeshKind
from ogas_hpc.domain.parcel import split, unpack
from ogas_hpc.domain.strata import draw_points


class PointGather:
    def __init__(self, kind: MeshKind, points: int, seed: Sequence[int]) -> None:
        self._counts = kind.dimensions, len(kind.features), len(kind.regions)
        self._random = np.random.default_rng(seed)
        self._mixing = self._random.permutation(points)
        """So that any part of a sample is spread over the strata too."""

    def __call__(self, memory: Array, offsets: Array, meshes: Array, out: Array) -> Drawn:
        count, _, channels, points = out.shape
        floats = memory.view(np.float32)
        parcels = [unpack(floats[start:]) for start in (meshes // 4).tolist()]
        drawn = draw_points([parcel.table for parcel in parcels], points, self._random)
        order, nodes = (each.take(self._mixing, axis=1, mode="clip") for each in drawn)
        rows = np.empty((count, sum(self._counts) + 1, points), np.float32)
        for at, starts in enumerate((offsets // 4).tolist()):
            parcel, places = parcels[at], order[at]
            # Only `take` writes straight into `out`, and only when it need not check the indices.
            parcel.rows.take(places, axis=1, out=rows[at], mode="clip")
            for step, start in enumerate(starts):
                frame = floats[start : start + channels * parcel.rows.shape[1]]
                frame.reshape(channels, -1).take(places, axis=1, out=out[at, step], mode="clip")
        centres = np.array([parcel.centre for parcel in parcels])
        return Drawn(split(rows, self._counts), nodes, centres)
