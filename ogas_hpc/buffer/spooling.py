"""A buffer that also passes each whole training simulation to the archive's spool."""

import contextlib
from collections.abc import Callable, Iterator

from ogas_hpc.buffer.buffer import Buffer
from ogas_hpc.config import Campaign
from ogas_hpc.domain import TRAINING, Assignment, Attempt, Shape, Trajectory
from ogas_hpc.store.spool import SpoolWriter
from ogas_hpc.store.tape import Tape

_MEMORY_SHARE = 8
"""Tapes keep at most this share, inverted, of the buffer's size in memory, on top of it."""


class SpoolingBuffer(Buffer):
    """Frames are copied as they come: the first may be evicted before the last arrives.

    A run on a mesh is thinned, so its solver sends the spool a whole copy, as if it were held out.
    """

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
        self._tapes: dict[Attempt, Tape] = {}

    def begin(self, assignment: Assignment, shape: Shape, mesh: int = 0) -> bool:
        opened, attempt = super().begin(assignment, shape, mesh), assignment.attempt
        if opened and attempt.purpose == TRAINING and not mesh:
            folder = str(self._spool.folder)
            self._tapes[attempt] = Tape(assignment, shape, 0, self._tape_memory, folder)
        return opened

    def publish(self, attempt: Attempt, offset: int, frames: int) -> None:
        if tape := self._tapes.get(attempt):
            with self._reporting():
                tape.write(self.memory[offset:], frames)
        super().publish(attempt, offset, frames)

    def finish(self, attempt: Attempt) -> bool:
        tape, kept = self._tapes.pop(attempt, None), super().finish(attempt)
        if tape:
            with self._reporting(), contextlib.closing(tape):
                if kept:
                    self._spool.add(tape.trajectory())
        return kept

    def drop(self, attempt: Attempt) -> None:
        super().drop(attempt)
        if tape := self._tapes.pop(attempt, None):
            tape.close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._report(error)  # A sender's thread would take it for a broken connection.
            raise
