"""A trajectory as an entry of a shard.

On a mesh, the entry is rows of points: each frame's channels, then the rows of each mesh.
"""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ogas_hpc.domain import Array, Geometry, State, Trajectory
from ogas_hpc.domain.parcel import counts_of
from ogas_hpc.store.lazy import PIECE, LazyRows
from ogas_hpc.store.shards import Shard

READ_WHOLE = 32 << 20
"""Bytes past which a run on a mesh is read only as it is sliced."""
_MOST_PIECES = 64


def to_entry(trajectory: Trajectory) -> tuple[State, Iterator[Array]]:
    frames, meshes = trajectory.frames, trajectory.meshes
    meta: State = {"simulation": int(trajectory.simulation), "unit": trajectory.unit.copy()}
    if not meshes:
        return meta, iter([frames])
    starts = [at for at, mesh in enumerate(meshes) if not at or mesh is not meshes[at - 1]]
    meta["mesh"] = {"shape": frames.shape, "counts": counts_of(meshes[0]), "starts": starts}
    rows = (
        np.asarray(array)
        for mesh in map(meshes.__getitem__, starts)
        for array in (mesh.positions, mesh.features, mesh.regions, mesh.weights[None])
    )
    return meta, itertools.chain(map(np.asarray, frames), (each for each in rows if each.size))


def from_entry(shard: Shard, index: int) -> Trajectory:
    meta = shard.entries[index]
    if "mesh" not in meta:
        return Trajectory(meta["simulation"], meta["unit"], shard.read(index))
    (length, channels, points), starts = meta["mesh"]["shape"], meta["mesh"]["starts"]
    counts = meta["mesh"]["counts"]
    first, height = length * channels, sum(counts) + 1
    small = 4 * points * (first + height * len(starts)) <= READ_WHOLE
    whole = shard.read(index) if small else None

    @lru_cache(min(2 * channels + height, _MOST_PIECES))  # Rows are gone through side by side.
    def read(row: int, piece: int) -> Array:
        start = piece * PIECE
        return shard.floats(index, row * points + start, min(PIECE, points - start))

    def rows(numbers: Array, dtype: type = np.float32) -> Any:
        if whole is None:
            return LazyRows(read, numbers, points, dtype)
        return whole[numbers].astype(dtype, copy=False)

    meshes = []
    for number, span in enumerate(np.diff([*starts, length]).tolist()):
        own = first + number * height + np.arange(height)
        positions, features, regions, weights = np.split(own, np.cumsum(counts))
        mesh = Geometry(rows(positions), rows(features), rows(regions, bool), rows(weights[0]))
        meshes += [mesh] * (span if len(starts) > 1 else 1)
    frames = rows(np.arange(first).reshape(length, channels))
    return Trajectory(meta["simulation"], meta["unit"], frames, tuple(meshes))
