"""What a frame server needs from whoever keeps the frames."""

from collections.abc import Callable
from typing import Protocol

from ogas_hpc.domain import Assignment, Attempt, Shape


class Sink(Protocol):
    """Called from one thread per sender. A block is one or more whole, consecutive frames."""

    @property
    def descriptor(self) -> int:
        """The memfd that holds the blocks. It is large and sparse, and its size is fixed."""

    @property
    def memory(self) -> memoryview:
        """All of `descriptor`, mapped."""

    @property
    def block_bytes(self) -> int:
        """The largest block to pack small frames into. A larger frame is a block of its own."""

    def begin(self, assignment: Assignment, shape: Shape, mesh: int = 0) -> bool:
        """Open an attempt, whose meshes have `mesh` floats. False means that it is fenced off."""

    def reserve(self, attempt: Attempt, size: int, wanted: Callable[[], bool]) -> int | None:
        """Wait for room, and return its 64-byte-aligned offset.

        Return None once the attempt is fenced off or `wanted()` is false. Ask that before waiting.
        """

    def publish(self, attempt: Attempt, offset: int, frames: int) -> None:
        """Take a filled reservation as the attempt's next frames. A fenced one is freed.

        One of no frames is the mesh of those that follow.
        """

    def release(self, offset: int) -> None:
        """Free a reservation that was not filled, once no receive into it can be pending."""

    def finish(self, attempt: Attempt) -> bool:
        """Close an attempt after its last block. False means that it is fenced off."""

    def drop(self, attempt: Attempt) -> None:
        """Remove an attempt's frames, finished or not, and fence it off."""
