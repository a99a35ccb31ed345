"""A simulation on a mesh as a row of an archive: three tables, with an entry for each point.

The points lie stratum after stratum, shuffled, so that a few slices are a random subset.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from ogas_hpc.domain import Array, Geometry, MeshKind, Trajectory
from ogas_hpc.domain.parcel import split
from ogas_hpc.domain.strata import Strata, stratify

_PIECE = 1 << 18
_EXACT = 1 << 24
"""Whole numbers are stored as two float32, the multiples of this and the rest."""


class Counts(NamedTuple):
    length: int
    points: int
    meshes: int
    strata: int

    @property
    def entries(self) -> dict[str, int]:
        frames, meshes = self.length * self.points, self.meshes * self.points
        return {"frames": frames, "geometry": meshes, "stratum": self.strata}


def widths(channels: int, kind: MeshKind) -> dict[str, int]:
    geometry = kind.dimensions + len(kind.features) + len(kind.regions) + 3
    return {"frames": channels, "geometry": geometry, "stratum": 3 + len(kind.regions)}


def tables(trajectory: Trajectory) -> tuple[Counts, dict[str, Iterable[Array]]]:
    """Each table's entries, in blocks."""
    first = Geometry(*map(np.asarray, astuple(trajectory.meshes[0])))
    order, strata = stratify(first, np.random.default_rng(trajectory.simulation))
    pieces = np.split(order, range(_PIECE, len(order), _PIECE))

    def geometry() -> Iterator[Array]:
        for mesh in (first, *trajectory.meshes[1:]):
            arrays = [np.asarray(each) for each in astuple(mesh)]
            for piece in pieces:
                yield np.vstack([*(each[..., piece] for each in arrays), *divmod(piece, _EXACT)]).T

    frames = (frame[:, piece].T for frame in map(np.asarray, trajectory.frames) for piece in pieces)
    table = np.vstack(
        [strata.regions / strata.sizes, strata.weights, *divmod(strata.sizes, _EXACT)]
    )
    counts = Counts(len(trajectory.frames), len(order), len(trajectory.meshes), len(strata.sizes))
    return counts, {"frames": frames, "geometry": geometry(), "stratum": [table.T]}


class MeshRow:
    """`read(table, start, stop)` gives entries in blocks."""

    def __init__(
        self, counts: Counts, kind: MeshKind, read: Callable[[str, int, int], Iterator[Array]]
    ) -> None:
        self._counts, self._read = counts, read
        self._rows = kind.dimensions, len(kind.features), len(kind.regions)
        table = self._columns("stratum", 0, [(0, counts.strata)]).astype(np.float64)
        sizes = _whole_numbers(table)
        self.strata = Strata(sizes, sizes, table[-3], table[:-3] * sizes)

    def whole(self) -> Iterator[tuple[Array, Geometry]]:
        """Each frame's values and mesh, with the points in the solver's order."""
        return self._frames([(0, self._counts.points)], unshuffle=True)

    def subset(self, kept: Array, random: np.random.Generator) -> Iterator[tuple[Array, Geometry]]:
        """The same at `kept` random points of each stratum, stratum after stratum."""
        spans, sizes = [], self.strata.sizes
        for end, size, count in zip(sizes.cumsum(), sizes, kept, strict=True):
            start = end - size + (random.integers(size) if count < size else 0)
            spans += [(start, min(start + count, end)), (end - size, start + count - size)]
        return self._frames(_joined(spans), unshuffle=False)

    def _frames(
        self, spans: Sequence[tuple[int, int]], *, unshuffle: bool
    ) -> Iterator[tuple[Array, Geometry]]:
        places: Array | slice = slice(None)
        for time in range(self._counts.length):
            if time < self._counts.meshes:
                rows = self._columns("geometry", time, spans)
                if unshuffle and not time:
                    places = np.empty(self._counts.points, np.int64)
                    places[_whole_numbers(rows)] = np.arange(len(places))
                mesh = split(rows[:-2, places], self._rows)
            yield np.ascontiguousarray(self._columns("frames", time, spans)[:, places]), mesh

    def _columns(self, table: str, time: int, spans: Sequence[tuple[int, int]]) -> Array:
        origin = time * self._counts.points
        blocks = (self._read(table, origin + start, origin + stop) for start, stop in spans)
        return np.concatenate(list(itertools.chain.from_iterable(blocks))).T


def _whole_numbers(columns: Array) -> Array:
    high, low = columns[-2:].astype(np.int64)
    return np.asarray(high * _EXACT + low)


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, stop in spans:
        if start < stop:
            joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, stop))
    return joined
