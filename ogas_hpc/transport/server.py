"""The buffer's end of the frame transport: a thread per sender receives straight into the sink."""

import contextlib
import logging
import math
import secrets
import socket
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakSet

from ogas_hpc.domain import Attempt, Credentials, decoder
from ogas_hpc.transport.errors import TransportError
from ogas_hpc.transport.frames import (
    DROPPED,
    HEADER,
    KEPT,
    KNOCK,
    MAX_FRAME,
    MAX_OPENING,
    PIECE,
    Goodbye,
    Hello,
    Kind,
    Opening,
    Refused,
    Welcome,
)
from ogas_hpc.transport.handshake import PATIENCE, TOKEN, Door, hang_up, limit_waits
from ogas_hpc.transport.mpi.gateways import Gateways, Lane
from ogas_hpc.transport.sink import Sink
from ogas_hpc.transport.switchboard import Closed, Peer, Switchboard
from ogas_hpc.transport.turns import Turn
from ogas_hpc.transport.wire import decode

if TYPE_CHECKING:
    from ogas_hpc.config.cluster import ClusterSettings

log = logging.getLogger(__name__)
_opening = decoder(Opening)
_discarded = memoryview(bytearray(2**18))
_BRIEF_READ = 2**16
"""Larger reads are not made in turn, so that they use several cores."""


class FrameServer:
    def __init__(
        self, sink: Sink, bind_host: str, credentials: Credentials, cluster: "ClusterSettings"
    ) -> None:
        self._sink, self._heartbeat = sink, cluster.heartbeat
        self._gateways = Gateways(sink.descriptor, cluster)
        self._sessions: dict[Peer, _Session] = {}
        self._tickets: dict[bytes, _Session] = {}
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._board = Switchboard(Hello, cluster.heartbeat, self._hear)
        self._data_door = Door(bind_host, credentials, self._admit)
        self._door = Door(bind_host, credentials, self._board.add)
        self.port = self._door.port

    def close(self) -> None:
        """Return once nothing writes to the sink any more."""
        self._door.close()
        self._data_door.close()
        self._board.close()
        self._gateways.close()
        for thread in self._threads:
            thread.join()

    def _hear(self, peer: Peer, message: Hello | Closed) -> None:
        if isinstance(message, Closed):
            if session := self._sessions.pop(peer, None):
                self._tickets.pop(session.ticket, None)
                session.end(message.reason)
        elif peer not in self._sessions:
            session = _Session(self._sink, peer, self._gateways if message.mpi else None)
            self._sessions[peer] = self._tickets[session.ticket] = session
            peer.send(Welcome(self._data_door.port, session.ticket, session.block_bytes))

    def _admit(self, data: socket.socket) -> None:
        thread = threading.Thread(target=self._serve, args=(data,), name="receiver", daemon=True)
        thread.start()
        self._threads.add(thread)

    def _serve(self, data: socket.socket) -> None:
        with data, contextlib.suppress(OSError):
            limit_waits(data, PATIENCE)
            if session := self._tickets.pop(data.recv(TOKEN, socket.MSG_WAITALL), None):
                limit_waits(data, self._heartbeat)
                session.run(data)


@dataclass
class _Stream:
    attempt: Attempt
    frame_bytes: int
    mesh: int
    wanted: bool
    placed: bool
    """Whether frames may come: on a mesh, that comes first."""


class _Session:
    """One sender. It holds one reservation at most, and only for a block that is on its way."""

    def __init__(self, sink: Sink, peer: Peer, gateways: Gateways | None) -> None:
        self.ticket = secrets.token_bytes(TOKEN)
        self.block_bytes = min(sink.block_bytes, PIECE)
        self._sink, self._peer, self._gateways = sink, peer, gateways
        self._streams: dict[int, _Stream] = {}
        self._data: socket.socket
        self._running = False
        self._lane: Lane | None = None
        self._reason = ""
        self._turn = Turn()

    def end(self, reason: str) -> None:
        """Any thread may call this."""
        self._reason = self._reason or reason
        self._peer.send(Goodbye(reason))
        self._peer.close()
        if self._running:
            hang_up(self._data)

    def run(self, data: socket.socket) -> None:
        self._data, self._running = data, True
        header = memoryview(bytearray(HEADER.size))
        try:
            if self._gateways:
                self._lane = self._gateways.open(data.getsockname()[0], self._alive, self.end)
                self._peer.send(self._lane.gate())
                self._read(header[: len(KNOCK)], patient=True)
                self._lane.knock()
            while self._alive():
                self._read(header, patient=True)
                self._turn.take()
                self._obey(*HEADER.unpack(header))
        except OSError as error:
            self.end(str(error))
        finally:
            self._turn.give_up()
            self.end("the buffer failed")
            if self._lane:
                self._lane.close()
            for stream in self._streams.values():
                if stream.wanted:
                    log.info("dropped %s: %s", stream.attempt, self._reason)
                    self._sink.drop(stream.attempt)

    def _alive(self) -> bool:
        return not self._reason

    def _will_wait(self) -> bool:
        self._turn.give_up()
        return self._alive()

    def _obey(self, kind: int, number: int, count: int) -> None:
        stream = self._streams.get(number)
        if kind == Kind.BLOCK and stream and stream.placed:
            self._receive(number, stream, self._size(stream, count), count)
        elif kind == Kind.MESH and stream and count == stream.mesh > 0:
            self._receive(number, stream, 4 * count, 0)
            stream.placed = True
        elif kind == Kind.OPEN and not stream and count <= MAX_OPENING:
            self._open(number, count)
        elif kind == Kind.FINISH and stream and (stream.placed or not count):
            if count:
                self._receive(number, stream, self._size(stream, count), count)
            self._turn.give_up()  # The sink may write to disk.
            kept = stream.wanted and self._sink.finish(stream.attempt)
            del self._streams[number]
            self._data.sendall(KEPT if kept else DROPPED, socket.MSG_NOSIGNAL)
        elif kind == Kind.ABORT:
            if stream and self._streams.pop(number).wanted:
                self._sink.drop(stream.attempt)
        else:
            raise TransportError(f"malformed header {kind, number, count}")

    def _open(self, number: int, size: int) -> None:
        body = bytearray(size)
        self._read(memoryview(body))
        opening: Opening = decode(_opening, body)
        frame_bytes = 4 * math.prod(opening.shape[:64])
        if not 0 < len(opening.shape) < 64 or min(opening.shape) < 1 or frame_bytes > MAX_FRAME:
            raise TransportError(f"frames of shape {opening.shape[:64]} are empty or over 16 GiB")
        if not 0 <= 4 * (mesh := opening.mesh) < MAX_FRAME:
            raise TransportError(f"a mesh of {mesh} floats is over 16 GiB")
        wanted = self._sink.begin(opening.assignment, opening.shape, mesh)
        attempt = opening.assignment.attempt
        self._streams[number] = _Stream(attempt, frame_bytes, mesh, wanted, placed=not mesh)
        if not wanted:
            self._peer.send(Refused(number))

    def _size(self, stream: _Stream, frames: int) -> int:
        size = frames * stream.frame_bytes
        if not 0 < size <= max(self.block_bytes, stream.frame_bytes):
            raise TransportError(f"a block of {frames} frames is not allowed")
        return size

    def _receive(self, number: int, stream: _Stream, size: int, frames: int) -> None:
        offset = None
        if stream.wanted:
            offset = self._sink.reserve(stream.attempt, size, self._will_wait)
        if offset is not None:
            try:
                self._fill(offset, size)
            except BaseException:
                self._sink.release(offset)
                raise
            self._sink.publish(stream.attempt, offset, frames)
            return
        if not self._alive():
            raise TransportError(self._reason)
        if stream.wanted:
            stream.wanted = False
            self._peer.send(Refused(number))
        self._fill(None, size)

    def _fill(self, offset: int | None, size: int) -> None:
        """Receive a block at `offset`, or discard it."""
        if self._lane:
            self._turn.give_up()
            self._lane.fill(offset, size)
        elif offset is not None:
            self._read(self._sink.memory[offset : offset + size])
        else:
            for left in range(size, 0, -len(_discarded)):
                self._read(_discarded[:left])

    def _read(self, into: memoryview, patient: bool = False) -> None:
        if self._turn.held and len(into) <= _BRIEF_READ:
            with contextlib.suppress(BlockingIOError):
                into = into[self._data.recv_into(into, 0, socket.MSG_DONTWAIT) :]
        while into:
            self._turn.give_up()
            try:
                size = self._data.recv_into(into, 0, socket.MSG_WAITALL)
            except BlockingIOError:
                if patient and self._alive():
                    continue
                raise TransportError("the sender stalled in mid-message") from None
            if not size:
                raise TransportError("the sender closed the connection")
            into = into[size:]
