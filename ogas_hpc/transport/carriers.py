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
from ogas_hpc.transport.frames import KEPT, PIECE, Gate
from ogas_hpc.transport.handshake import hang_up
from ogas_hpc.transport.mpi.process import HELPER_ENVIRONMENT, ORDER, RECEIPT, MpiProcess
from ogas_hpc.transport.switchboard import BEATS

if TYPE_CHECKING:
    from ogas_hpc.config.cluster import ClusterSettings

_SLOTS = 512
_IN_FLIGHT = 2


class Carrier(ABC):
    """Lends slots of sparse shared memory, named by their offsets, to pack frames in."""

    def __init__(self, data: socket.socket) -> None:
        self._data = data
        self._file = os.fdopen(os.memfd_create("ogas-slots"), "r+b")
        self._file.truncate(_SLOTS * PIECE)
        self.memory = memoryview(mmap.mmap(self._file.fileno(), 0))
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

    def verdict(self) -> bool:
        """Wait to hear whether the attempt that has just been finished is kept."""
        if not (answer := self._data.recv(len(KEPT))):
            raise TransportError("the connection ended before the verdict")
        return answer == KEPT

    def interrupt(self) -> None:
        """Make whoever waits to send fail. Any thread may call this."""
        hang_up(self._data)

    def close(self) -> None:
        self._file.close()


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
        self.send(header, self.memory[slot : slot + size])
        self.give_back(slot)

    def send(self, header: bytes, block: memoryview) -> None:
        sent = self._data.sendmsg([header, block], [], socket.MSG_NOSIGNAL) - len(header)
        if sent < 0:
            self.announce(header[sent:])
        if sent < len(block):
            self._data.sendall(block[max(sent, 0) :], socket.MSG_NOSIGNAL)

    def close(self) -> None:
        self._pulse.kill()
        super().close()


class MpiCarrier(Carrier):
    """Hands slots to a courier process, and gets them back with its receipts.

    `lost` is told when that process has ended.
    """

    def __init__(
        self,
        data: socket.socket,
        control: socket.socket,
        cluster: "ClusterSettings",
        lost: Callable[[str], None],
    ) -> None:
        super().__init__(data)
        self._in_flight: deque[int] = deque()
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
        self._in_flight.append(slot)
        if len(self._in_flight) > _IN_FLIGHT:
            if not self._courier.channel.recv(len(RECEIPT)):
                raise TransportError("the connection ended in mid-block")
            self.give_back(self._in_flight.popleft())

    def send(self, header: bytes, block: memoryview) -> None:
        for start in range(0, len(block), PIECE):
            piece, slot = block[start : start + PIECE], self._free.pop()
            self.memory[slot : slot + len(piece)] = piece
            self.send_slot(b"" if start else header, slot, len(piece))

    def close(self) -> None:
        self._courier.close()
        super().close()
