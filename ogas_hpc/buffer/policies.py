"""Which windows to train on next. A policy sees keys, never frames."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable

import numpy as np

from ogas_hpc.buffer.keys import UNSEEN, Keys
from ogas_hpc.domain import Array


class Policy(ABC):
    replays = False

    def __init__(
        self, keys: Keys, oldest_unseen: Callable[[int], Array], random: np.random.Generator
    ) -> None:
        self._keys, self._oldest_unseen, self._random = keys, oldest_unseen, random

    def admit(self, start: int, count: int) -> None:  # noqa: B027
        """Hear of new keys."""

    @abstractmethod
    def choose(self, count: int) -> Array:
        """Return `count` keys or, unless the policy `replays`, as many as are unseen."""

    def uniform(self, count: int) -> Array:
        keys = self._keys
        tries = (2 * count + 8) * keys.top // keys.held
        if tries > keys.top:  # So few are held that listing them is quicker.
            return np.asarray(self._random.choice(keys.states.nonzero()[0], count))
        while True:
            tried = (self._random.random(tries) * keys.top).astype(np.intp)
            if len(hits := tried[keys.states[tried].nonzero()]) >= count:
                return hits[:count]


class Reservoir(Policy):
    """Any window, with replacement."""

    replays = True

    def choose(self, count: int) -> Array:
        return self.uniform(count)


class Fifo(Policy):
    """Unseen windows, in order of arrival."""

    def choose(self, count: int) -> Array:
        return self._oldest_unseen(count)


class Firo(Policy):
    """Unseen windows, in random order."""

    def __init__(
        self, keys: Keys, oldest_unseen: Callable[[int], Array], random: np.random.Generator
    ) -> None:
        super().__init__(keys, oldest_unseen, random)
        self._pool = array("q")
        """Every unseen key, among some that were seen or freed since they came."""

    def admit(self, start: int, count: int) -> None:
        self._pool.extend(range(start, start + count))
        if len(self._pool) > 2 * self._keys.top:
            self._pool = array("q", self._keys.list_unseen(0, self._keys.top).tobytes())

    def choose(self, count: int) -> Array:
        pool, chosen = self._pool, dict[int, None]()
        while len(chosen) < min(count, self._keys.unseen):
            at = int(self._random.random() * len(pool))
            pool[at], pool[-1] = pool[-1], pool[at]
            if self._keys.states[key := pool.pop()] == UNSEEN:
                chosen[key] = None
        return np.fromiter(chosen, np.intp)


POLICIES: dict[str, type[Policy]] = {"reservoir": Reservoir, "fifo": Fifo, "firo": Firo}
