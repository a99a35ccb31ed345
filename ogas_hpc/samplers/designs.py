"""Points that do not depend on training, and the user's constraint on all points."""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.config.references import import_reference
from ogas_hpc.domain import Array, CampaignError, Point, Space

Allowed: TypeAlias = Callable[[Point], bool]

BLOCK = 128
"""Points that are computed together."""
EVEN_DIMENSIONS = 512
"""Further coordinates are uniform: a sequence would be no more even there."""
MAX_REJECTIONS = 100_000


class Design:
    """An endless list of points, each a pure function of the seed and its index."""

    def __init__(
        self, space: Space, seed: int, method: str = "uniform", allowed: Allowed | None = None
    ) -> None:
        self._space, self._seed, self._allowed = space, seed, allowed
        self._sequence: Callable[[Array], Array] | None = None
        if method != "uniform":
            sequence = _SEQUENCES[method]
            dimensions = min(space.dimensions, EVEN_DIMENSIONS)
            self._sequence = sequence(dimensions, stream(seed, method))
        self._method = method
        self._block = functools.lru_cache(maxsize=4)(self._compute_block)

    def unit(self, index: int) -> Array:
        unit: Array = self._block(index // BLOCK)[index % BLOCK].copy()
        if self._allowed is None or self._allowed(self._space.point(unit)):
            return unit
        rng = stream(self._seed, f"{self._method} redraw", index)
        return draw_uniform(self._space, self._allowed, rng)

    def _compute_block(self, block: int) -> Array:
        rng = stream(self._seed, f"{self._method} block", block)
        units = rng.random((BLOCK, self._space.dimensions))
        if self._sequence:
            units[:, :EVEN_DIMENSIONS] = self._sequence(block * BLOCK + np.arange(BLOCK))
        return units


def constraint(campaign: Campaign) -> Allowed | None:
    """Load `problem.constraint`."""
    reference = campaign.problem.constraint
    if reference is None:
        return None
    function = import_reference(reference)

    def allowed(point: Point) -> bool:
        try:
            return bool(function(point))
        except Exception as error:
            raise CampaignError(
                f"{reference} raised {error!r} at {point}",
                "make it return True or False for every point of the space",
                key="problem.constraint",
            ) from error

    return allowed


def draw_uniform(space: Space, allowed: Allowed | None, rng: np.random.Generator) -> Array:
    for _ in range(MAX_REJECTIONS):
        unit = rng.random(space.dimensions)
        if allowed is None or allowed(space.point(unit)):
            return unit
    raise CampaignError(
        f"the constraint rejected {MAX_REJECTIONS:,} points in a row",
        "make it return True for the points to simulate, and narrow [space] around them",
        key="problem.constraint",
    )


def stream(seed: int, purpose: str, *counters: int) -> np.random.Generator:
    """Return random numbers that no other purpose or counter shares."""
    key = (int.from_bytes(purpose.encode()), *counters)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class _Sobol:
    """SciPy's scrambled sequence, at any index: a point is the XOR of a few directions."""

    BITS = 30

    def __init__(self, dimensions: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc  # Slow to import.

        self._engine = qmc.Sobol(dimensions, bits=self.BITS, rng=rng)
        self._origin, second, third = self._next(), self._next(), self._next()
        self._directions = [self._origin ^ second, second ^ third]

    def __call__(self, indices: Array) -> Array:
        gray = indices ^ (indices >> 1)
        points = np.tile(self._origin, (len(indices), 1))
        for bit in range(int(indices.max()).bit_length()):
            if bit == len(self._directions):  # Points 2^bit − 1 and 2^bit differ by this one.
                self._engine.fast_forward(2**bit - 1 - self._engine.num_generated)
                self._directions.append(self._next() ^ self._next())
            points[gray >> bit & 1 == 1] ^= self._directions[bit]
        return np.asarray(points / 2**self.BITS)

    def _next(self) -> Array:
        return np.array(self._engine.random()[0] * 2**self.BITS, dtype=np.int64)


class _Halton:
    """Digits are permuted: plain Halton points lie on a few lines in high dimensions.

    Written out because SciPy reaches an index only by making all the points before it.
    """

    def __init__(self, dimensions: int, rng: np.random.Generator) -> None:
        primes = [n for n in range(2, 4000) if all(n % k for k in range(2, math.isqrt(n) + 1))]
        self._bases = np.array(primes[:dimensions])
        self._starts = np.cumsum(self._bases) - self._bases
        self._digits = np.concatenate([rng.permutation(base) for base in self._bases])
        self._shift = rng.random(dimensions)

    def __call__(self, indices: Array) -> Array:
        left = np.tile(indices[:, None], len(self._bases))
        points = np.tile(self._shift, (len(indices), 1))
        place = 1 / self._bases
        while (live := np.count_nonzero(left[-1])) > 0:  # Larger bases run out of digits first.
            left, digits = np.divmod(left[:, :live], self._bases[:live])
            starts = self._starts[:live]
            points[:, :live] += (self._digits[starts + digits] - self._digits[starts]) * place[
                :live
            ]
            place = place / self._bases
        return points % 1


_SEQUENCES: dict[str, type[_Sobol | _Halton]] = {"sobol": _Sobol, "halton": _Halton}
