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
        floats, mixing = memory.view(np.float32), self._mixing
        rows = np.empty((count, sum(self._counts) + 1, points), np.float32)
        nodes, centres = np.empty((count, points), np.float32), np.empty((count, self._counts[0]))
        for at, starts in enumerate((offsets // 4).tolist()):
            parcel = unpack(floats[meshes[at] // 4 :])
            kept, sizes, shares = parcel.table
            places, weights = draw_points(kept.astype(int), sizes, shares, points, self._random)
            places, nodes[at], centres[at] = places[mixing], weights[mixing], parcel.centre
            # Only `take` writes straight into `out`, and only when it need not check the indices.
            parcel.rows.take(places, axis=1, out=rows[at], mode="clip")
            for step, start in enumerate(starts):
                frame = floats[start : start + channels * parcel.rows.shape[1]]
                frame.reshape(channels, -1).take(places, axis=1, out=out[at, step], mode="clip")
        return Drawn(split(rows, self._counts), nodes, centres)
