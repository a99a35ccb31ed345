"""Which windows to train on next. A policy sees keys, never frames."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random


class Keys:
    """Small integers that name windows, kept in one row: the seen, the unseen, then the free.

    A key changes state by a swap across a border, so every operation takes constant time.
    """

    def __init__(self) -> None:
        self.row = array("i")
        self.places = array("i")
        self.seen = 0
        self.held = 0

    @property
    def unseen(self) -> int:
        return self.held - self.seen

    def add(self, count: int) -> Sequence[int]:
        """Return `count` keys, now unseen."""
        self.held += count
        if new := range(len(self.row), self.held):
            self.row.extend(new)
            self.places.extend(new)
        return self.row[self.held - count : self.held]

    def see(self, keys: Iterable[int]) -> list[int]:
        """Mark `keys` seen, and return those that were not."""
        row, places, border = self.row, self.places, self.seen
        fresh = []
        for key in keys:
            if (place := places[key]) >= border:
                other = row[place] = row[border]
                places[other] = place
                row[border], places[key] = key, border
                border += 1
                fresh.append(key)
        self.seen = border
        return fresh

    def remove(self, keys: Iterable[int]) -> None:
        row, places, seen, held = self.row, self.places, self.seen, self.held
        for key in keys:
            place = places[key]
            if place < seen:
                seen -= 1
                other = row[place] = row[seen]
                places[other], place = place, seen
            held -= 1
            if place < held:
                other = row[place] = row[held]
                places[other] = place
            row[held], places[key] = key, held
        self.seen, self.held = seen, held


def reservoir(keys: Keys, _oldest: Iterator[int], count: int, random: Random) -> list[int]:
    """Any window, with replacement."""
    row, held, uniform = keys.row, keys.held, random.random
    return [row[int(held * uniform())] for _ in range(count)]


def fifo(_keys: Keys, oldest: Iterator[int], count: int, _random: Random) -> list[int]:
    """Unseen windows, in order of arrival."""
    return list(islice(oldest, count))


def firo(keys: Keys, _oldest: Iterator[int], count: int, random: Random) -> list[int]:
    """Unseen windows, in random order."""
    places = random.sample(range(keys.seen, keys.held), min(count, keys.unseen))
    return [keys.row[place] for place in places]


@dataclass(frozen=True)
class Policy:
    choose: Callable[[Keys, Iterator[int], int, Random], list[int]]
    replays: bool


POLICIES = {
    "reservoir": Policy(reservoir, replays=True),
    "fifo": Policy(fifo, replays=False),
    "firo": Policy(firo, replays=False),
}
