"""What a frame sender and a frame server say to each other.

They share two connections, so that heartbeats and answers pass while frames are held back.
"""

import struct
from enum import IntEnum

from msgspec import Struct

from ogas_hpc.domain import Assignment, Shape

PIECE = 2 * 2**20
"""The most bytes in a block of several frames, and in one MPI message."""
MAX_FRAME = 16 * 2**30
MAX_OPENING = 16 * 2**20


class Hello(Struct, tag=True):
    mpi: bool


class Welcome(Struct, tag=True):
    port: int
    """Where to make the data connection, which starts with `ticket`."""
    ticket: bytes
    block_bytes: int


class Gate(Struct, tag=True):
    """Where to connect by MPI, and the first message to send there."""

    port: str
    token: bytes


KNOCK = b"!"
"""Answers a `Gate` at the moment of connecting, since the other end spins while it accepts."""


class Refused(Struct, tag=True):
    """The buffer wants no more of an attempt."""

    stream: int


class Goodbye(Struct, tag=True):
    reason: str


HEADER = struct.Struct("<BQI51x")
"""On the data connection: a kind, a stream and a count.

It fills a cache line. On AMD's processors, the kernel copies six times more slowly to a place that
is 1 to 31 bytes further into its page than the source.
"""

KEPT, DROPPED = b"+", b"-"
"""The verdict on a finished attempt, which is all that comes back on the data connection."""


class Kind(IntEnum):
    OPEN = 1
    """`count` bytes of an `Opening` follow."""
    BLOCK = 2
    """`count` frames follow, here or by MPI."""
    FINISH = 3
    """The last `count` frames, if any, follow as a block does."""
    ABORT = 4
    MESH = 5
    """The mesh of the next frames follows, as a block does."""


class Opening(Struct):
    assignment: Assignment
    shape: Shape
    mesh: int = 0
    """Floats in each of the stream's meshes."""
