"""The server's MPI children, and each sender's lane through one of them."""

import math
import secrets
import socket
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from ogas_hpc.transport.errors import TransportError
from ogas_hpc.transport.frames import PIECE, Gate
from ogas_hpc.transport.handshake import TOKEN, limit_waits
from ogas_hpc.transport.mpi.process import DISCARD, ORDER, MpiProcess

if TYPE_CHECKING:
    from ogas_hpc.config.cluster import ClusterSettings

MAX_CLIENTS = 500
"""MPICH aborts at its 1,024th client, however many have left."""
_LOOK_SECONDS = 0.25
_CANCEL_SECONDS = 5.0


class Gateways:
    """Starts gateways as senders need them. A full one ends when its last sender leaves."""

    def __init__(self, memory: int, cluster: "ClusterSettings") -> None:
        self._memory, self._cluster = memory, cluster
        self._gateways: list[_Gateway] = []
        self._lock = threading.Lock()
        self._closed = False

    def open(self, host: str, wanted: Callable[[], bool], lost: Callable[[str], None]) -> "Lane":
        """Expect a sender at our address `host`. `lost` is told if its gateway dies."""
        with self._lock:
            if self._closed:
                raise TransportError("the server is closed")
            self._gateways = [each for each in self._gateways if not each.process.reason]
            gateway = next((g for g in self._gateways if g.host == host and g.room), None)
            if gateway is None:
                gateway = _Gateway(self._memory, self._cluster, host)
                self._gateways.append(gateway)
            lane = Lane(gateway, self._cluster.heartbeat, wanted, lost)
            gateway.lanes.add(lane)
            gateway.room -= 1
        return lane

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for gateway in self._gateways:
            gateway.process.close()


class _Gateway:
    def __init__(self, memory: int, cluster: "ClusterSettings", host: str) -> None:
        self.host, self.room = host, MAX_CLIENTS
        self.lanes: set[Lane] = set()
        self.process = MpiProcess("gateway", cluster, host, [memory], self._lost)

    def _lost(self, reason: str) -> None:
        for lane in list(self.lanes):
            lane.lost(reason)


class Lane:
    def __init__(
        self,
        gateway: _Gateway,
        heartbeat: float,
        wanted: Callable[[], bool],
        lost: Callable[[str], None],
    ) -> None:
        self._gateway, self._heartbeat, self._wanted, self.lost = gateway, heartbeat, wanted, lost
        self._channel, self._far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._token = secrets.token_bytes(TOKEN)
        limit_waits(self._channel, _LOOK_SECONDS)

    def gate(self) -> Gate:
        return Gate(self._gateway.process.ready(), self._token)

    def knock(self) -> None:
        with self._far_end:
            socket.send_fds(self._gateway.process.channel, [self._token], [self._far_end.fileno()])

    def fill(self, offset: int | None, size: int) -> None:
        """Receive a block, or discard it. However this ends, no receive is left pending."""
        for start in range(0, size, PIECE):
            place = DISCARD if offset is None else offset + start
            self._channel.send(ORDER.pack(place, min(size - start, PIECE)), socket.MSG_NOSIGNAL)
            if not self._answered(self._heartbeat, self._wanted):
                self._channel.shutdown(socket.SHUT_WR)  # Asks to cancel.
                if not self._answered(min(self._heartbeat, _CANCEL_SECONDS)):
                    self._gateway.process.kill("was stuck on a sender that left in mid-message")
                raise TransportError("the sender stalled in mid-message")

    def close(self) -> None:
        self._channel.close()
        self._far_end.close()
        self._gateway.lanes.discard(self)
        if not self._gateway.room and not self._gateway.lanes:
            self._gateway.process.kill("had served its share of senders")

    def _answered(self, seconds: float, wanted: Callable[[], bool] = lambda: True) -> bool:
        for _ in range(math.ceil(seconds / _LOOK_SECONDS)):
            try:
                if self._channel.recv(1):
                    return True
            except BlockingIOError:
                if wanted():
                    continue
                return False
            except OSError:
                pass
            raise TransportError(self._gateway.process.kill())
        return False
