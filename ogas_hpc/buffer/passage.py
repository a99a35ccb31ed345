"""The way of held-out attempts through a buffer: they never wait for training."""

import threading
from collections.abc import Callable
from contextlib import closing

from ogas_hpc.buffer.arena import Arena
from ogas_hpc.buffer.limits import RECHECK
from ogas_hpc.domain import Assignment, Attempt, Shape, Trajectory
from ogas_hpc.store.tape import Tape

_HELD_IN_MEMORY = 2**23
"""Bytes of an attempt, past which it waits for its end in a temporary file."""
_PASSING = 2**28
"""Bytes of blocks on their way in at once, unless one alone is larger."""


class Passage:
    """Blocks borrow the arena, outside its capacity. Each attempt goes whole to `deliver`.

    `lock` guards the arena. The caller holds it for `begin` and `remove`, and for nothing else.
    """

    def __init__(
        self, arena: Arena, lock: threading.Lock, deliver: Callable[[str, Trajectory], None]
    ) -> None:
        self._arena, self._deliver = arena, deliver
        self._passed = threading.Condition(lock)
        self._open: dict[tuple[str, int], tuple[int, Tape]] = {}
        self._sizes: dict[int, int] = {}
        self._passing = 0

    def begin(self, assignment: Assignment, shape: Shape, mesh: int) -> None:
        attempt, tape = assignment.attempt, Tape(assignment, shape, mesh, _HELD_IN_MEMORY)
        self._open[attempt.purpose, attempt.simulation] = attempt.number, tape

    def remove(self, attempt: Attempt) -> None:
        key = attempt.purpose, attempt.simulation
        if key in self._open and self._open[key][0] <= attempt.number:
            del self._open[key]

    def reserve(self, attempt: Attempt, size: int, wanted: Callable[[], bool]) -> int | None:
        while True:
            with self._passed:
                if not self._tape(attempt):
                    return None
                if not self._passing or self._passing + size <= _PASSING:
                    offset = self._arena.allocate(size)
                    self._sizes[offset] = size
                    self._passing += size
                    return offset
                self._passed.wait(RECHECK)
            if not wanted():
                return None

    def publish(self, attempt: Attempt, offset: int, frames: int) -> None:
        with self._passed:
            tape = self._tape(attempt)
        if tape:
            tape.write(self._arena.memory[offset:], frames)
        self.release(offset)

    def release(self, offset: int) -> None:
        with self._passed:
            size = self._sizes.pop(offset)
            self._arena.free(offset, size)
            self._passing -= size
            self._passed.notify()

    def finish(self, attempt: Attempt) -> bool:
        with self._passed:
            if not (tape := self._tape(attempt)):
                return False
            self.remove(attempt)
        with closing(tape):
            self._deliver(attempt.purpose, tape.trajectory())
        return True

    def _tape(self, attempt: Attempt) -> Tape | None:
        number, tape = self._open.get((attempt.purpose, attempt.simulation), (None, None))
        return tape if number == attempt.number else None
