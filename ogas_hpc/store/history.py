"""How a campaign went. Its files only grow, so readers leave out what a rollback undid."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from ogas_hpc.domain import Evaluation, decoder, encode
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.store.damage import reading
from ogas_hpc.store.files import read_replaced, write_atomically


class Moment(Struct, kw_only=True, omit_defaults=True):
    """A line of the history: where the campaign is, and what happened since the line before."""

    time: float
    step: int
    simulations: int
    """Training simulations that have been handed out."""
    loss: float | None = None
    trainer: dict[str, float] = {}
    """Seconds `starting`, `working`, `waiting` for simulations, and `finishing`."""
    solvers: dict[str, float] = {}
    """Seconds `working`, and `waiting` for the trainer, summed over the workers."""
    generations: list[int] = []
    """The first simulation of each generation that the sampler began."""
    versions: dict[str, str] = {}
    """Only in an incarnation's first line."""


Line = TypeVar("Line", Moment, Evaluation)


class History:
    def __init__(self, directory: Path) -> None:
        self._moments = directory / "history.jsonl"
        self._metrics = directory / "metrics.jsonl"
        self._scorecard = directory / "scorecard.msgpack"

    def append(self, moment: Moment) -> None:
        with self._moments.open("ab") as file:
            file.write(msgspec.json.encode(moment) + b"\n")

    def moments(self) -> list[Moment]:
        """All of them: time spent on undone steps was spent all the same."""
        return list(_lines(self._moments, Moment))

    def evaluations(self) -> list[Evaluation]:
        return in_force(list(_lines(self._metrics, Evaluation)))

    def keep(self, scorecard: Scorecard) -> None:
        write_atomically(self._scorecard, encode(scorecard))

    def scorecard(self) -> Scorecard | None:
        """The latest validation's."""
        if not self._scorecard.exists():
            return None
        with reading(self._scorecard, msgspec.DecodeError):
            scorecard: Scorecard = decoder(Scorecard).decode(read_replaced(self._scorecard))
        return scorecard


def in_force(lines: list[Line]) -> list[Line]:
    """A line replaces those before it whose step is not lower."""
    kept: list[Line] = []
    for line in lines:
        while kept and kept[-1].step >= line.step:
            kept.pop()
        kept.append(line)
    return kept


def _lines(path: Path, kind: type[Line]) -> Iterator[Line]:
    """A kill may have torn a line, and the last may still be being written."""
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(line, type=kind)
