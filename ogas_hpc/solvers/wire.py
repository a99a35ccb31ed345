"""What a client says to its worker. templates/client/ogas.c says the same.

Users' own interpreters load this file by its path, so it needs only Python 3.10.
"""

import socket
import struct
from typing import Any

VERSION = 1
ADDRESS = "OGAS_SOCKET"
"""The variable that names the worker's socket, in Linux's abstract namespace."""
HEADER = struct.Struct("=14qd")
"""Kind, length of the text that follows with its padding of nulls, axes, whether in Fortran's
order, ghost layers, shape[3], start[3], grid[3], time."""
LENGTH = struct.Struct("=q")
"""Comes before an answer."""

OPEN = 1  # The shape is rank, ranks and version.
NUMBERS = 2  # The text names a parameter, and shape[0] is its size. The answer is doubles.
TEXT = 3  # The same, with shape[0] the room for the answer.
PART = 4  # The text is a field's name, then perhaps a tab and its unit. Floats follow.
FRAME = 5  # This rank has sent all its parts of a frame.
CLOSE = 6
POINT = 7  # The answer is the whole point, as JSON.
FAILED = 8  # The text is a traceback or, if shape[0] is set, what is wrong with a frame.
MESH = 9  # Python only. The text is JSON that names arrays, which follow as shape[0] bytes of .npy.

BATCH, LINGER = 2**20, 0.1
"""Whole messages are held back up to these bytes and seconds: waking the worker is costly."""

UNNAMED = "#"
"""Starts the name of a channel that has only a number."""


def fill(connection: socket.socket, target: Any) -> Any:
    """Read exactly as many bytes as `target` holds."""
    view = memoryview(target).cast("B")
    while view:
        if not (count := connection.recv_into(view, 0, socket.MSG_WAITALL)):
            raise EOFError
        view = view[count:]
    return target
