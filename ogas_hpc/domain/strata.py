"""Points in an order that makes a random subset a few contiguous slices.

A stratum is the points that lie in the same regions and have about the same weight. Each is
shuffled once. Any way of drawing then comes down to how long a slice each stratum gives.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ogas_hpc.domain.arrays import Array
from ogas_hpc.domain.mesh import Geometry

_OCTAVES = 40
_MOST_STRATA = 512
"""Past this, regions split no further, and are favoured less sharply."""
_BY_VOLUME = {"node": 0.0, "both": 0.5, "volume": 0.99}
"""Never 1: an estimate is unbiased only if every point can be drawn."""


class Strata(Struct, frozen=True, eq=False):
    """Each array has the strata as its last axis."""

    kept: Array
    """The points at hand, which lie stratum after stratum."""
    sizes: Array
    """The points in the whole mesh."""
    weights: Array
    """Their total weight."""
    regions: Array
    """(regions, strata): how many of them lie in each region."""

    def appeal(self, draw: str, favour: Mapping[int, float]) -> Array:
        """The share of all draws that each would get, if it never ran out of points."""
        by_volume = _BY_VOLUME[draw]
        shares = by_volume * _shares(self.weights) + (1 - by_volume) * _shares(self.sizes)
        inside = {at: shares * self.regions[at] / self.sizes for at in favour}
        extra = [favour[at] * _shares(each) for at, each in inside.items() if each.any()]
        return _shares((1 - sum(favour.values())) * shares + sum(extra))

    def thinned(self, appeal: Array, points: int) -> "Strata":
        """About `points` of those at hand, and at least one of each stratum."""
        if points >= self.kept.sum():
            return self
        kept = np.ceil(allot(appeal, self.kept, points)).astype(np.int64)
        return replace(self, kept=kept.clip(1, self.kept))


def stratify(geometry: Geometry, random: np.random.Generator) -> tuple[Array, Strata]:
    """The points' indices, stratum after stratum, and the strata."""
    weights = geometry.weights
    octaves = (np.frexp(weights.max())[1] - np.frexp(weights)[1]).clip(0, _OCTAVES)
    labels = _renumbered(np.where(weights > 0, octaves, _OCTAVES + 1))
    for region in geometry.regions:
        if labels.max() < _MOST_STRATA:
            labels = _renumbered(2 * labels + region)
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    for members in np.split(order, sizes.cumsum()[:-1]):
        random.shuffle(members)
    inside = [np.bincount(labels[region], minlength=len(sizes)) for region in geometry.regions]
    regions = np.array(inside, np.int64).reshape(-1, len(sizes))
    return order, Strata(sizes, sizes, np.bincount(labels, weights), regions)


def fronts(strata: Strata, thinner: Strata) -> list[slice]:
    """Where the points that `thinner` keeps lie among those of `strata`."""
    starts = strata.kept.cumsum() - strata.kept
    return list(map(slice, starts.tolist(), (starts + thinner.kept).tolist()))


def allot(appeal: Array, room: Array, total: int) -> Array:
    """Share `total` out by appeal. None gets more than its room until all are full."""
    if total >= room.sum():
        return total * _shares(room)
    order = np.argsort(levels := room / appeal)
    open_appeal = appeal[order][::-1].cumsum()[::-1] - appeal[order]
    taken = room[order].cumsum() + levels[order] * open_appeal
    level = np.interp(total, [0, *taken], [0, *levels[order]])
    return np.asarray(np.minimum(room, level * appeal))


def draw_points(
    tables: Sequence[Array], count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """For each mesh, the places of `count` points, and how many of its points each stands for.

    A sum over them, weighted so, is on average the sum over the whole mesh. A table has, for each
    stratum, the points kept, the points in the whole mesh, and its share of the draws.
    """
    counted, sizes, shares = np.concatenate(tables, axis=1)
    kept, expected = counted.astype(np.int64), count * shares
    lengths = np.array([table.shape[1] for table in tables])
    lasts, mesh = lengths.cumsum() - 1, np.arange(len(tables)).repeat(lengths)
    ends = (expected.cumsum() + random.random(len(tables))[mesh]).astype(np.int64)
    ends = ends.clip(count * mesh, count * (mesh + 1))
    ends[lasts] = count * np.arange(1, len(tables) + 1)
    taken = np.diff(ends, prepend=0)
    origins = kept.cumsum() - kept
    origins -= origins[lasts - lengths + 1][mesh]

    # A slice that starts anywhere, and wraps around, meets each of three spans so many times.
    rounds, rest = divmod(taken, kept)
    first = random.integers(kept)
    wraps, end = divmod(first + rest, kept)
    edges = np.stack([0 * kept, np.minimum(first, end), np.maximum(first, end), kept], axis=1)
    times = (rounds[:, None] + np.stack([wraps, 1 - wraps, wraps], axis=1)).ravel()
    each = sizes / (taken.clip(1, kept) * np.minimum(expected, 1))
    spans = np.diff(edges).ravel().repeat(times)
    starts = (origins[:, None] + edges[:, :3]).ravel().repeat(times)
    nodes = (each.repeat(3) / times.clip(1)).astype(np.float32).repeat(times).repeat(spans)
    places = (starts - spans.cumsum() + spans).repeat(spans)
    places += np.arange(len(places))
    return places.reshape(-1, count), nodes.reshape(-1, count)


def _shares(amounts: Array) -> Array:
    return np.asarray(amounts / amounts.sum())


def _renumbered(labels: Array) -> Array:
    """Without gaps, and narrow enough to be sorted in linear time."""
    numbers = (np.bincount(labels) > 0).cumsum() - 1
    return np.asarray(numbers.astype(np.uint16)[labels])
