"""One thread that reads, writes and keeps the heartbeat of any number of connections."""

import contextlib
import os
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ogas_hpc.domain import decoder
from ogas_hpc.transport.handshake import hang_up
from ogas_hpc.transport.wire import HEARTBEAT, Parser, pack

BEATS = 6
"""Beats in one `heartbeat`. Counting them, not seconds, forgives a pause of our own."""


class Closed(Struct, frozen=True):
    reason: str


class Peer:
    """The other end of a connection. Its methods are thread-safe, and never block or raise."""

    def __init__(self, board: "Switchboard", connection: socket.socket, parser: Parser) -> None:
        self._board, self._connection, self._parser = board, connection, parser
        self._lock = threading.Lock()
        self._unsent: deque[memoryview] = deque()
        self._closing = self._reported = False
        self._missed = 0

    def send(self, message: object) -> None:
        self._write(pack(message))

    def close(self) -> None:
        """Hang up after what was sent has gone out."""
        self._closing = True
        self._board._attend(self)

    def _write(self, data: bytes) -> None:
        with self._lock:
            if self._closing:
                return
            self._unsent.append(memoryview(data))
            if len(self._unsent) == 1 and not self._flush():
                self._board._attend(self)

    def _flush(self) -> bool:
        try:
            while self._unsent:
                sent = self._connection.send(self._unsent[0], socket.MSG_NOSIGNAL)
                if rest := self._unsent.popleft()[sent:]:
                    self._unsent.appendleft(rest)
            if self._closing:
                self._connection.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            return False
        except OSError:
            self._unsent.clear()  # Reading reports the end, after the peer's last words.
        return True


class Switchboard:
    """Calls `deliver` from its thread with each peer's messages, and last with one `Closed`."""

    def __init__(
        self, incoming: Any, heartbeat: float, deliver: Callable[[Peer, Any], None]
    ) -> None:
        self._decoder, self._heartbeat, self._deliver = decoder(incoming), heartbeat, deliver
        self._peers: set[Peer] = set()
        self._changed: deque[Peer] = deque()
        self._deadline: float | None = None
        self._inbox = memoryview(bytearray(2**18))
        self._bell = os.fdopen(os.eventfd(0), "r+b", buffering=0)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run, name="switchboard", daemon=True)
        self._thread.start()

    def add(self, connection: socket.socket) -> Peer:
        connection.setblocking(False)
        peer = Peer(self, connection, Parser(self._decoder))
        self._attend(peer)
        return peer

    def close(self, seconds: float = 5.0) -> None:
        """Hang up on all, and give them `seconds` to take what was sent."""
        self._deadline = time.monotonic() + min(self._heartbeat, seconds)
        self._ring()
        self._thread.join()

    def _attend(self, peer: Peer) -> None:
        self._changed.append(peer)
        self._ring()

    def _ring(self) -> None:
        with contextlib.suppress(ValueError, OSError):  # The thread has ended.
            os.eventfd_write(self._bell.fileno(), 1)

    def _run(self) -> None:
        with self._selector, self._bell:
            beat = time.monotonic() + self._heartbeat / BEATS
            while self._deadline is None:
                self._serve(beat)
                if (now := time.monotonic()) >= beat:
                    beat = now + self._heartbeat / BEATS
                    self._beat()
            for peer in [*self._changed, *self._peers]:
                peer.close()
            while (self._peers or self._changed) and time.monotonic() < self._deadline:
                self._serve(self._deadline)
            self._serve(0)
            for peer in list(self._peers):
                self._remove(peer, "closed at this end")

    def _serve(self, until: float) -> None:
        for key, events in self._selector.select(max(until - time.monotonic(), 0)):
            if key.data is None:
                os.eventfd_read(key.fd)
                continue
            if events & selectors.EVENT_WRITE:
                self._changed.append(key.data)
            if events & selectors.EVENT_READ:
                self._read(key.data)
        while self._changed:
            self._update(self._changed.popleft())

    def _update(self, peer: Peer) -> None:
        if peer._connection.fileno() < 0:
            return
        if peer not in self._peers:
            self._peers.add(peer)
            self._selector.register(peer._connection, selectors.EVENT_READ, peer)
        with peer._lock:
            events = selectors.EVENT_READ | (0 if peer._flush() else selectors.EVENT_WRITE)
        self._selector.modify(peer._connection, events, peer)
        if peer._closing:
            self._report(peer, "closed at this end")

    def _read(self, peer: Peer) -> None:
        try:
            size = peer._connection.recv_into(self._inbox)
            peer._missed = 0
            for message in peer._parser.feed(self._inbox[:size]):
                if not peer._closing:
                    self._deliver(peer, message)
            if not size:
                self._remove(peer, "the peer closed the connection")
        except BlockingIOError:
            pass
        except OSError as error:
            self._remove(peer, str(error))

    def _beat(self) -> None:
        for peer in list(self._peers):
            peer._missed += 1
            if peer._missed >= BEATS:
                self._remove(peer, f"the peer was silent for {self._heartbeat:g} s")
            elif not peer._unsent:
                peer._write(HEARTBEAT)

    def _remove(self, peer: Peer, reason: str) -> None:
        self._peers.remove(peer)
        self._selector.unregister(peer._connection)
        with peer._lock, peer._connection:
            peer._closing = True
            peer._unsent.clear()
            hang_up(peer._connection)  # A child may hold a copy.
        self._report(peer, reason)

    def _report(self, peer: Peer, reason: str) -> None:
        if not peer._reported:
            peer._reported = True
            self._deliver(peer, Closed(reason))
