"""A buffer that also passes each whole training simulation to the archive's spool."""

import contextlib
from collections.abc import Callable, Iterator

from ogas_hpc.buffer.buffer import Buffer
from ogas_hpc.config import Campaign
from ogas_hpc.domain import TRAINING, Array, Assignment, Attempt, Shape, Trajectory
from ogas_hpc.store.spool import SpoolWriter, Tape

_MEMORY_SHARE = 8
"""Tapes keep at most this share, inverted, of the buffer's size in memory, on top of it."""


class SpoolingBuffer(Buffer):
    """Frames are copied as they come: the first may be evicted before the last arrives."""

    def __init__(
        self,
        campaign: Campaign,
        nodes: int,
        seed: int,
        held_out: Callable[[str, Trajectory], None],
        spool: SpoolWriter,
        report: Callable[[OSError], None],
    ) -> None:
        super().__init__(campaign, nodes, seed, held_out)
        self._spool, self._report = spool, report
        self._tape_memory = 1 + campaign.buffer.size // (_MEMORY_SHARE * campaign.in_flight)
        self._tapes: dict[Attempt, tuple[Array, Tape]] = {}

    def begin(self, assignment: Assignment, shape: Shape) -> bool:
        opened = super().begin(assignment, shape)
        if opened and assignment.attempt.purpose == TRAINING:
            tape = Tape(self._spool.folder, tuple(shape), self._tape_memory)
            self._tapes[assignment.attempt] = assignment.unit, tape
        return opened

    def publish(self, attempt: Attempt, offset: int, frames: int) -> None:
        if taping := self._tapes.get(attempt):
            with self._reporting():
                taping[1].write(self.memory[offset:], frames)
        super().publish(attempt, offset, frames)

    def finish(self, attempt: Attempt) -> bool:
        taping, kept = self._tapes.pop(attempt, None), super().finish(attempt)
        if taping:
            with self._reporting(), contextlib.closing(taping[1]):
                if kept:
                    self._spool.add(attempt.simulation, *taping)
        return kept

    def drop(self, attempt: Attempt) -> None:
        super().drop(attempt)
        if taping := self._tapes.pop(attempt, None):
            taping[1].close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._report(error)  # A sender's thread would take it for a broken connection.
            raise
