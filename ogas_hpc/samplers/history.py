"""What a sampler knows of the space: recent scores, and the points that failed."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ogas_hpc.domain import Array, State
from ogas_hpc.samplers.relevance import relevant_columns

RECENT = 512
"""Errors fall as training goes on, so a score is compared with about this many before it."""
FAILURES = 2000

Scale: TypeAlias = Callable[[Array, Array], Array]
"""Maps scores, given the recent ones, to values that can be compared over a campaign."""


def by_rank(values: Array, recent: Array) -> Array:
    ordered = np.sort(recent)
    below, through = ordered.searchsorted(values), ordered.searchsorted(values, "right")
    return np.asarray((below + through) / (2 * len(recent)))


def by_deviation(values: Array, recent: Array) -> Array:
    return np.asarray((values - recent.mean()) / (recent.std() or 1))


def by_ratio(values: Array, recent: Array) -> Array:
    return np.asarray(values / (np.abs(recent).mean() or 1))


class Pairs(NamedTuple):
    """A simulation gives many scores, so each point is held once."""

    points: Array
    rows: Array
    """For each score, its row in `points`."""
    scores: Array

    def means(self) -> Array:
        return np.bincount(self.rows, self.scores) / np.bincount(self.rows)


class History:
    def __init__(self, dimensions: int, size: int, scale: Scale) -> None:
        self._dimensions, self._scale = dimensions, scale
        self._pairs: deque[tuple[bytes, float]] = deque(maxlen=size)
        self._recent: Array = np.empty(0)
        self._failed: dict[bytes, None] = {}

    def __len__(self) -> int:
        return len(self._pairs)

    def add(self, units: Array, values: Array) -> None:
        keys = _keys(units)
        kept = [i for i in np.flatnonzero(usable(values)) if keys[i] not in self._failed]
        if kept:
            values = np.asarray(values, dtype=float)[kept]
            self._recent = np.append(self._recent, values)[-max(RECENT, len(kept)) :]
            scores = self._scale(values, self._recent).tolist()
            self._pairs.extend(zip((keys[i] for i in kept), scores, strict=True))

    def add_failures(self, units: Array) -> None:
        """Forget their scores too: a simulation looks hard just before it diverges."""
        self._failed = dict.fromkeys([*self._failed, *_keys(units)][-FAILURES:])
        kept = (pair for pair in self._pairs if pair[0] not in self._failed)
        self._pairs = deque(kept, self._pairs.maxlen)

    def pairs(self) -> Pairs:
        row_of: dict[bytes, int] = {}
        rows = [row_of.setdefault(key, len(row_of)) for key, _ in self._pairs]
        scores = np.array([score for _, score in self._pairs])
        return Pairs(self._units(list(row_of)), np.array(rows, dtype=np.int64), scores)

    def doomed(self, units: Array) -> Array:
        """Say, for each point, whether the nearest one that was simulated failed."""
        doomed = np.zeros(len(units), dtype=bool)
        if self._failed and len(units):
            known = np.concatenate([self._units(list(self._failed)), self.pairs().points])
            failed = np.arange(len(known)) < len(self._failed)
            # In many dimensions all points are far apart, except in those that cause failure.
            for columns in (slice(None), relevant_columns(known, failed, least=1)):
                doomed |= failed[_nearest(units[:, columns], known[:, columns])]
        return doomed

    def state(self) -> State:
        failed = self._units(list(self._failed))
        return {**self.pairs()._asdict(), "recent": self._recent, "failed": failed}

    def restore(self, state: State) -> None:
        keys = _keys(state["points"])
        pairs = zip((keys[row] for row in state["rows"]), state["scores"].tolist(), strict=True)
        self._pairs = deque(pairs, self._pairs.maxlen)
        self._recent, self._failed = state["recent"], dict.fromkeys(_keys(state["failed"]))

    def _units(self, keys: list[bytes]) -> Array:
        return np.frombuffer(b"".join(keys), np.float32).reshape(-1, self._dimensions)


def usable(values: Array) -> Array:
    """Say which scores are numbers that float32 can hold."""
    return np.asarray(np.abs(values) <= np.finfo(np.float32).max)


def _nearest(units: Array, known: Array) -> Array:
    offsets = (known**2).sum(axis=1) / 2
    chunks = np.array_split(units.astype(np.float32), len(units) // 256 + 1)
    return np.concatenate([(chunk @ known.T - offsets).argmax(axis=1) for chunk in chunks])


def _keys(units: Array) -> list[bytes]:
    return [unit.tobytes() for unit in np.asarray(units, dtype=np.float32)]
