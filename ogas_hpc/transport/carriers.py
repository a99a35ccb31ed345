"""The two ways in which blocks leave a sender. Both announce them on the data connection."""

import mmap
import os
import socket
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from ogas_hpc.processes import Child
from ogas_hpc.transport.errors import TransportError
from ogas_hpc.transport.frames import PIECE, RECEIPT, Gate
from ogas_hpc.transport.handshake import hang_up
from ogas_hpc.transport.mpi.process import HELPER_ENVIRONMENT, ORDER, MpiProcess
from ogas_hpc.transport.switchboard import BEATS

if TYPE_CHECKING:
    from ogas_hpc.config.cluster import ClusterSettings

_SLOTS = 512
_IN_FLIGHT = 2


class Carrier(ABC):
    """Lends slots of sparse shared memory, named by their offsets, to pack frames in.

    Blocks leave their slots without a copy, so a slot is in flight until its receipt comes.
    """

    def __init__(self, data: socket.socket) -> None:
        self._data = data
        self._file = os.fdopen(os.memfd_create("ogas-slots"), "r+b")
        self._file.truncate(_SLOTS * PIECE)
        self.memory = memoryview(mmap.mmap(self._file.fileno(), 0))
        self._in_flight: deque[int | None] = deque()
        self._free = [index * PIECE for index in reversed(range(_SLOTS))]

    def borrow(self) -> int | None:
        """Return a slot, or None if too many streams hold one."""
        return self._free.pop() if len(self._free) > _IN_FLIGHT + 1 else None

    def give_back(self, slot: int) -> None:
        self._free.append(slot)

    def announce(self, header: bytes, *, more: bool = False) -> None:
        """With `more`, the kernel waits a moment for what follows, and the server wakes once."""
        self._data.sendall(header, socket.MSG_NOSIGNAL | (socket.MSG_MORE if more else 0))

    @abstractmethod
    def send_slot(self, header: bytes, slot: int, size: int) -> None:
        """Send the start of a slot, and take the slot back."""

    @abstractmethod
    def send(self, header: bytes, block: memoryview) -> None:
        """Send a block that the caller may change afterwards.

        Up to `PIECE` bytes go in one step, even if another thread then keeps the interpreter.
        """

    def interrupt(self) -> None:
        """Make whoever waits to send fail. Any thread may call this."""
        hang_up(self._data)

    def close(self) -> None:
        self._file.close()

    def _pace(self, slot: int | None, receipts: socket.socket) -> None:
        self._in_flight.append(slot)
        while len(self._in_flight) > _IN_FLIGHT:
            if not receipts.recv(len(RECEIPT)):
                raise TransportError("the connection ended in mid-block")
            if (landed := self._in_flight.popleft()) is not None:
                self.give_back(landed)


class SocketCarrier(Carrier):
    def __init__(self, data: socket.socket, control: socket.socket, heartbeat: float) -> None:
        super().__init__(data)
        self._pulse = Child(
            "ogas_hpc.transport.pulse",
            control.fileno(),
            heartbeat / BEATS,
            environment=HELPER_ENVIRONMENT,
            descriptors=[control.fileno()],
        )

    def send_slot(self, header: bytes, slot: int, size: int) -> None:
        self.announce(header, more=True)
        sent = 0
        while sent < size:
            sent += os.sendfile(self._data.fileno(), self._file.fileno(), slot + sent, size - sent)
        self._pace(slot, self._data)

    def send(self, header: bytes, block: memoryview) -> None:
        sent = self._data.sendmsg([header, block], [], socket.MSG_NOSIGNAL) - len(header)
        if sent < 0:
            self.announce(header[sent:])
        if sent < len(block):
            self._data.sendall(block[max(sent, 0) :], socket.MSG_NOSIGNAL)
        self._pace(None, self._data)

    def close(self) -> None:
        self._pulse.kill()
        super().close()


class MpiCarrier(Carrier):
    """Hands slots to a courier process. `lost` is told when that process has ended."""

    def __init__(
        self,
        data: socket.socket,
        control: socket.socket,
        cluster: "ClusterSettings",
        lost: Callable[[str], None],
    ) -> None:
        super().__init__(data)
        shared = [self._file.fileno(), control.fileno()]
        self._courier = MpiProcess("courier", cluster, data.getsockname()[0], shared, lost)

    def connect(self, gate: Gate) -> None:
        self._courier.enter(gate, self._data)

    def interrupt(self) -> None:
        super().interrupt()
        self._courier.stop()

    def send_slot(self, header: bytes, slot: int, size: int) -> None:
        # The courier first: once the server has made room, it is filled without our help.
        self._courier.channel.send(ORDER.pack(slot, size), socket.MSG_NOSIGNAL)
        if header:
            self.announce(header)
        self._pace(slot, self._courier.channel)

    def send(self, header: bytes, block: memoryview) -> None:
        for start in range(0, len(block), PIECE):
            piece, slot = block[start : start + PIECE], self._free.pop()
            self.memory[slot : slot + len(piece)] = piece
            self.send_slot(b"" if start else header, slot, len(piece))

    def close(self) -> None:
        self._courier.close()
        super().close()
