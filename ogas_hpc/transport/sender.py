"""The solver's end of the frame transport."""

import contextlib
import itertools
import math
import queue
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Literal, NoReturn, TypeVar

import numpy as np

from ogas_hpc.domain import Address, Array, Assignment, Credentials, Shape, encode
from ogas_hpc.transport.carriers import Carrier, MpiCarrier, SocketCarrier
from ogas_hpc.transport.errors import Fenced, TransportError
from ogas_hpc.transport.frames import HEADER, Gate, Goodbye, Hello, Kind, Opening, Refused, Welcome
from ogas_hpc.transport.handshake import connect
from ogas_hpc.transport.switchboard import Closed, Peer, Switchboard

if TYPE_CHECKING:
    from ogas_hpc.config.cluster import ClusterSettings

_Heard = Welcome | Gate | Refused | Goodbye
_Answer = TypeVar("_Answer", Welcome, Gate)
_LINGER = 0.25
"""A part-filled block leaves after between one and two times as many seconds."""


class FrameSender:
    """Sends the frames of many attempts. Once it has failed, close it and make another."""

    def __init__(
        self,
        address: Address,
        credentials: Credentials,
        transport: Literal["mpi", "socket"],
        cluster: "ClusterSettings",
    ) -> None:
        self._streams: dict[int, Stream] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()  # Over the carrier and the streams' blocks.
        self._ended = threading.Event()
        self._reason = ""
        self._interrupt: Callable[[], None] = lambda: None
        self._answers: queue.SimpleQueue[Welcome | Gate | None] = queue.SimpleQueue()
        connected: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._run,
            args=(address, credentials, transport == "mpi", cluster, connected),
            name="sender",
            daemon=True,
        )
        self._thread.start()
        try:
            connected.result()
        except OSError as error:
            self._fail(error)
        finally:
            if not connected.done():
                self._end("interrupted")

    def open(self, assignment: Assignment, shape: Shape, mesh: int = 0) -> "Stream":
        """Begin an attempt, without waiting to hear whether the buffer wants it."""
        opening = encode(Opening(assignment, shape, mesh))
        with self._lock:
            stream = Stream(self, next(self._numbers), tuple(shape))
            self._streams[stream._number] = stream
            try:
                self._carrier.announce(stream._header(Kind.OPEN, len(opening)) + opening, more=True)
            except OSError as error:
                self._fail(error)
        return stream

    def close(self) -> None:
        """The server drops the attempts that are still open."""
        self._end("the sender is closed")
        self._thread.join()

    def _run(
        self,
        address: Address,
        credentials: Credentials,
        mpi: bool,
        cluster: "ClusterSettings",
        connected: Future[None],
    ) -> None:
        """Owns the connections and the helper process, which would die with a briefer thread."""
        with contextlib.ExitStack() as owned:
            try:
                control = connect(address, credentials)
                host = control.getpeername()[0]
                board = Switchboard(_Heard, cluster.heartbeat, self._hear)
                owned.callback(board.close, 0)
                board.add(owned.enter_context(control).dup()).send(Hello(mpi))
                welcome = self._answer(Welcome)
                self._block_bytes = welcome.block_bytes
                data = owned.enter_context(connect(Address((host,), welcome.port), credentials))
                data.sendall(welcome.ticket, socket.MSG_NOSIGNAL)
                self._carrier: Carrier = (
                    MpiCarrier(data, control, cluster, self._end)
                    if mpi
                    else SocketCarrier(data, control, cluster.heartbeat)
                )
                owned.callback(self._carrier.close)
                self._interrupt = self._carrier.interrupt
                if isinstance(self._carrier, MpiCarrier):
                    self._carrier.connect(self._answer(Gate))
            except Exception as error:
                self._end(str(error))
                owned.close()
                connected.set_exception(error)
                return
            connected.set_result(None)
            while not self._ended.wait(_LINGER):
                self._flush_stale()

    def _flush_stale(self) -> None:
        with self._lock:
            try:
                for stream in list(self._streams.values()):
                    if stream._frames and time.monotonic() - stream._since > _LINGER:
                        stream._flush_by_copy()
            except OSError as error:
                self._end(str(error))

    def _answer(self, kind: type[_Answer]) -> _Answer:
        answer = self._answers.get()
        if self._reason or not isinstance(answer, kind):
            raise TransportError(self._reason)
        return answer

    def _hear(self, _peer: Peer, message: _Heard | Closed) -> None:
        if isinstance(message, Goodbye | Closed):
            self._end(f"lost the buffer: {message.reason}")
        elif not isinstance(message, Refused):
            self._answers.put(message)
        elif stream := self._streams.get(message.stream):
            stream._over = True

    def _end(self, reason: str) -> None:
        """Wake everything that waits."""
        self._reason = self._reason or reason
        self._ended.set()
        self._answers.put(None)
        self._interrupt()

    def _fail(self, error: OSError) -> NoReturn:
        self._ended.wait(_LINGER)  # The server's reason says more than "broken pipe".
        self._end(str(error))
        raise TransportError(self._reason) from error


class Stream:
    """The frames of one attempt, in order."""

    def __init__(self, sender: FrameSender, number: int, shape: Shape) -> None:
        self._sender, self._number, self._shape = sender, number, shape
        self._frame_bytes = 4 * math.prod(shape)
        self._capacity = sender._block_bytes // max(self._frame_bytes, 1)
        self._slot: int | None = None
        self._block: Array
        self._frames = 0
        self._since = 0.0
        self._over = False

    def send(self, frame: Array) -> None:
        """Copy or send the frame. Blocks for as long as the buffer is full."""
        if frame.shape != self._shape:
            raise ValueError(f"a frame of shape {frame.shape} in a stream of {self._shape}")
        self._check()
        with self._sender._lock:
            try:
                if self._slot is None and not self._begin_block():
                    whole = np.ascontiguousarray(frame, np.float32).data.cast("B")
                    self._sender._carrier.send(self._header(Kind.BLOCK, 1), whole)
                    return
                if not self._frames:
                    self._since = time.monotonic()
                self._block[self._frames] = frame
                self._frames += 1
                if self._frames == self._capacity:
                    self._flush()
            except OSError as error:
                self._sender._fail(error)

    def send_mesh(self, parcel: Array) -> None:
        """Send the mesh of the frames that follow, as many floats as the stream was opened with."""
        self._check()
        with self._sender._lock:
            try:
                self._flush()
                header = self._header(Kind.MESH, len(parcel))
                self._sender._carrier.send(header, parcel.data.cast("B"))
            except OSError as error:
                self._sender._fail(error)

    def finish(self) -> None:
        """Return once the buffer has the last frame."""
        self._check()
        with self._sender._lock:
            try:
                if not self._flush(Kind.FINISH):
                    self._sender._carrier.announce(self._header(Kind.FINISH))
                kept = self._sender._carrier.verdict()
            except OSError as error:
                self._sender._fail(error)
            del self._sender._streams[self._number]
            self._over = True
        if not kept:
            self._check()

    def abort(self) -> None:
        """Have the buffer drop the attempt, unless it is finished. Never raises."""
        with self._sender._lock, contextlib.suppress(OSError):
            if self._sender._streams.pop(self._number, None):
                self._over = True
                if self._slot is not None:
                    self._sender._carrier.give_back(self._slot)
                self._sender._carrier.announce(self._header(Kind.ABORT))

    def _check(self) -> None:
        if self._sender._reason:
            raise TransportError(self._sender._reason)
        if self._over:
            self.abort()
            raise Fenced("the buffer takes no more frames of this attempt")

    def _header(self, kind: Kind, count: int = 0) -> bytes:
        return HEADER.pack(kind, self._number, count)

    def _begin_block(self) -> bool:
        carrier = self._sender._carrier
        self._slot = carrier.borrow() if self._capacity > 1 else None
        if self._slot is None:
            return False
        shape = (self._capacity, *self._shape)
        self._block = np.ndarray(shape, np.float32, carrier.memory, self._slot)
        return True

    def _flush(self, kind: Kind = Kind.BLOCK) -> int:
        """Return how many frames were sent."""
        slot, frames, self._slot, self._frames = self._slot, self._frames, None, 0
        if slot is not None and not frames:
            self._sender._carrier.give_back(slot)
        elif slot is not None:
            header = self._header(kind, frames)
            self._sender._carrier.send_slot(header, slot, frames * self._frame_bytes)
        return frames

    def _flush_by_copy(self) -> None:
        """For the background thread: room made for a block must not wait for its next turn."""
        block = self._block[: self._frames].data.cast("B")
        self._sender._carrier.send(self._header(Kind.BLOCK, self._frames), block)
        self._frames = 0
