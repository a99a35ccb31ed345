"""Control connections: a `Hub` serves many `Link`s."""

import contextlib
import queue
import socket
from typing import Any

from ogas_hpc.domain import Address, Credentials
from ogas_hpc.transport.errors import LinkClosed
from ogas_hpc.transport.handshake import Door, connect
from ogas_hpc.transport.switchboard import Closed, Peer, Switchboard


class Link:
    """A thread reads and keeps the heartbeat, so the owner may be busy for long."""

    def __init__(self, connection: socket.socket, incoming: Any, heartbeat: float) -> None:
        self.closed = False
        self._arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._board = Switchboard(incoming, heartbeat, self._deliver)
        self._peer = self._board.add(connection)

    @staticmethod
    def connect(
        address: Address, credentials: Credentials, incoming: Any, heartbeat: float
    ) -> "Link":
        return Link(connect(address, credentials), incoming, heartbeat)

    def send(self, message: object) -> None:
        """Thread-safe. It never blocks or raises: `receive` reports the end."""
        self._peer.send(message)

    def receive(self, timeout: float | None = None) -> Any:
        """Return the next message, or None after `timeout`. Past the last, raise `LinkClosed`."""
        try:
            message = self._arrived.get(timeout=None if timeout is None else max(timeout, 0))
        except queue.Empty:
            return None
        if isinstance(message, Closed):
            self._arrived.put(message)
            raise LinkClosed(message.reason)
        return message

    def close(self) -> None:
        self._board.close()

    def _deliver(self, _peer: Peer, message: Any) -> None:
        self.closed = isinstance(message, Closed)
        self._arrived.put(message)


class Hub:
    """Threads admit peers, read and keep the heartbeat, so the owner may be busy for long."""

    def __init__(
        self, bind_host: str, credentials: Credentials, incoming: Any, heartbeat: float
    ) -> None:
        self._arrived: queue.SimpleQueue[tuple[Peer, Any]] = queue.SimpleQueue()
        self._board = Switchboard(incoming, heartbeat, lambda *event: self._arrived.put(event))
        self._door = Door(bind_host, credentials, self._board.add)
        self.port = self._door.port

    def poll(self, timeout: float | None) -> list[tuple[Peer, Any]]:
        """Wait for messages. Each peer's last one is a `Closed`."""
        events = []
        with contextlib.suppress(queue.Empty):
            events.append(self._arrived.get(timeout=None if timeout is None else max(timeout, 0)))
            events.extend(self._arrived.get_nowait() for _ in range(self._arrived.qsize()))
        return events

    def close(self) -> None:
        """Stop listening, and give peers a few seconds to take what was sent."""
        self._door.close()
        self._board.close()
