"""How ranks get batches: offsets come over a Unix socket, and frames from shared memory."""

import contextlib
import mmap
import os
import socket
import struct
import threading
from collections.abc import Sequence

import numpy as np

from ogas_hpc.buffer.buffer import Buffer
from ogas_hpc.buffer.points import PointGather
from ogas_hpc.config.mesh import MeshSettings
from ogas_hpc.domain import Array, Batch, MeshKind

_AXES = 8
_REQUEST = struct.Struct(f"i?B{_AXES}I")
"""Windows wanted, whether to peek, levels to pass over, and the frames' shape padded with zeros."""
_GATHERED = _REQUEST.pack(-1, False, 0, *[0] * _AXES)
"""Ends the lease on the last batch. It has no reply."""
_REPLY = struct.Struct("qqq")
"""Whether the buffer is blocked, and the sizes of the rows and the units that follow."""
_SMALLEST_PIECE = 64


class RankServer:
    """Serves each socket, from a thread of its own, until the rank closes it."""

    def __init__(self, buffer: Buffer, sockets: Sequence[socket.socket]) -> None:
        self._buffer = buffer
        for rank in sockets:
            threading.Thread(target=self._serve, args=[rank], name="rank", daemon=True).start()

    def _serve(self, rank: socket.socket) -> None:
        with rank, contextlib.suppress(ConnectionError):
            socket.send_fds(rank, [b"\0"], [self._buffer.descriptor])
            while True:
                self._answer(rank)

    def _answer(self, rank: socket.socket) -> None:
        count, peek, passed_over, *shape = _REQUEST.unpack(_receive(rank, _REQUEST.size))
        lease = self._buffer.draw(count, tuple(filter(None, shape)), peek, passed_over)
        blocked = self._buffer.fill().blocked
        if not lease:
            rank.sendall(_REPLY.pack(blocked, 0, 0))
            return
        try:
            header = _REPLY.pack(blocked, len(lease.rows), len(lease.units))
            rank.sendall(header + lease.rows + lease.units)
            _receive(rank, len(_GATHERED))
        finally:
            self._buffer.end(lease)


class BatchReader:
    """A rank's end. Every call raises `ConnectionError` once the service is gone."""

    def __init__(
        self,
        service: socket.socket,
        mesh: tuple[MeshKind, MeshSettings] | None = None,
        seed: Sequence[int] = (0,),
    ) -> None:
        self._service = service
        self._points = PointGather(mesh[0], mesh[1].points, seed) if mesh else None
        _, descriptors, _, _ = socket.recv_fds(service, 1, 1)
        if not descriptors:
            raise ConnectionError("the buffer service is gone")
        shared = mmap.mmap(descriptors[0], 0, prot=mmap.PROT_READ)
        shared.madvise(mmap.MADV_DONTDUMP)
        os.close(descriptors[0])
        self._memory = np.frombuffer(shared, np.uint8)
        self.passed_over = 0
        """A bit for each fidelity level that draws leave out."""
        self.blocked = False
        """`Fill.blocked` as of the last draw. A draw of no windows refreshes it."""

    def draw(self, count: int, out: Array, peek: bool = False) -> Batch | None:
        """Gather `count` windows into `out`: float32, (count or more, window, channels, *grid).

        On meshes, the last axis is the points to draw.
        Return None below the watermark, or when starved. A peek marks nothing seen.
        """
        if out.dtype != np.float32 or not out.flags.c_contiguous or len(out) < count:
            raise ValueError(f"need a contiguous float32 array with room for {count} windows")
        shape = out.shape[2:3] if self._points else out.shape[2:]
        self._service.sendall(
            _REQUEST.pack(count, peek, self.passed_over, *shape, *[0] * (_AXES - len(shape)))
        )
        blocked, row_bytes, unit_bytes = _REPLY.unpack(_receive(self._service, _REPLY.size))
        self.blocked = bool(blocked)
        if not row_bytes:
            return None
        reply = _receive(self._service, row_bytes + unit_bytes)
        rows = np.frombuffer(reply, np.int64, row_bytes // 8).reshape(count, -1)
        units = np.frombuffer(reply, np.float64, offset=row_bytes).reshape(count, -1)
        drawn = None
        try:
            if self._points:
                drawn = self._points(self._memory, rows[:, 2:-1], rows[:, -1], out[:count])
            else:
                _gather(self._memory, rows[:, 2:-1], out[:count])
        finally:
            self._service.sendall(_GATHERED)
        return Batch(out[:count], rows[:, 1].copy(), rows[:, 0].copy(), units, drawn)


def _gather(memory: Array, offsets: Array, out: Array) -> None:
    frames = out.reshape(*offsets.shape, -1).view(np.uint8)
    size = frames.shape[-1]
    piece = size & -size  # The arena aligns blocks so that this divides every offset.
    if piece >= _SMALLEST_PIECE:
        pieces = (offsets // piece)[..., None] + np.arange(size // piece)
        target = frames.reshape(*pieces.shape, piece)
        # Only `take` writes straight into `out`, and only when it need not check the indices.
        memory.reshape(-1, piece).take(pieces, axis=0, out=target, mode="clip")
    else:
        frames[:] = np.ndarray((len(memory) - size + 1, size), np.uint8, memory, 0, (1, 1))[offsets]


def _receive(peer: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        if not (received := peer.recv_into(rest)):
            raise ConnectionError("the other end of the buffer's socket is gone")
        rest = rest[received:]
    return data
