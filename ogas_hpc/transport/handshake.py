"""Connections on which both ends prove that they hold the same credentials."""

import contextlib
import hmac
import logging
import secrets
import selectors
import socket
import struct
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ogas_hpc.domain import Address, Credentials, encode
from ogas_hpc.processes import lift_limits
from ogas_hpc.transport.errors import LinkClosed

log = logging.getLogger(__name__)

MAGIC = b"ogas-1\r\n"
TOKEN = 32
"""Bytes in a nonce, and in a proof."""
ANSWER = len(MAGIC) + 2 * TOKEN
PATIENCE = 10.0
"""Seconds for a handshake."""
MAX_STRANGERS = 1024


def prove(credentials: Credentials, side: str, nonces: bytes) -> bytes:
    claim = encode((side, credentials.campaign, credentials.incarnation, nonces))
    return hmac.digest(credentials.secret, claim, "sha256")


def connect(address: Address, credentials: Credentials) -> socket.socket:
    """Return a blocking connection to the first host that holds `credentials`."""
    reasons = []
    for host in address.hosts:
        try:
            with socket.create_connection((host, address.port), PATIENCE) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _introduce(connection, credentials)
                connection.settimeout(None)
                return connection.dup()
        except OSError as error:
            reasons.append(f"{host}:{address.port}: {error}")
    raise LinkClosed(f"could not connect to {'; '.join(reasons)}")


def hang_up(connection: socket.socket) -> None:
    """End a connection, and wake every thread that waits on it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def limit_waits(connection: socket.socket, seconds: float) -> None:
    """Make reads block, but raise `BlockingIOError` after `seconds` without a byte.

    Unlike `settimeout`, this adds no system call to a read, and keeps `MSG_WAITALL` working.
    """
    connection.setblocking(True)
    timeval = struct.pack("ll", *divmod(round(seconds * 10**6), 10**6))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeval)


def _introduce(connection: socket.socket, credentials: Credentials) -> None:
    def read(size: int) -> bytes:
        data = b""
        while len(data) < size and (piece := connection.recv(size - len(data))):
            data += piece
        return data

    greeting = read(len(MAGIC) + TOKEN)
    if not greeting.startswith(MAGIC):
        raise LinkClosed("another program, or another version of this one, listens there")
    nonce = secrets.token_bytes(TOKEN)
    nonces = greeting.removeprefix(MAGIC) + nonce
    connection.sendall(MAGIC + nonce + prove(credentials, "client", nonces))
    if not hmac.compare_digest(read(TOKEN), prove(credentials, "server", nonces)):
        raise LinkClosed("it belongs to another campaign, or to another start of the trainer")


@dataclass
class _Stranger:
    nonce: bytes
    deadline: float
    answer: bytes = b""


class Door:
    """Listens, and gives `admit` each connection that proves itself. One thread serves all."""

    def __init__(
        self, host: str, credentials: Credentials, admit: Callable[[socket.socket], object]
    ) -> None:
        most_files = lift_limits()
        self._credentials, self._admit = credentials, admit
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family, backlog=65535)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Inherited.
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._room = min(MAX_STRANGERS, most_files // 4)
        self._strangers: dict[socket.socket, _Stranger] = {}  # Oldest first.
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ, self._listener)
        self._open = True
        self._thread = threading.Thread(target=self._run, name="door", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._open = False
        hang_up(self._listener)
        self._thread.join()

    def _run(self) -> None:
        with self._listener, self._selector:
            while self._open:
                now = time.monotonic()
                for key, _ in self._selector.select(1 if self._strangers else None):
                    if key.data is self._listener:
                        self._greet()
                    else:
                        self._hear(key.data)
                for connection, stranger in list(self._strangers.items()):
                    if stranger.deadline > now and len(self._strangers) <= self._room:
                        break
                    self._forget(connection).close()
            for connection in self._strangers:
                connection.close()

    def _greet(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            if self._open:
                log.warning("cannot accept a connection: %s", error)
                time.sleep(1)
            return
        connection.setblocking(False)
        stranger = _Stranger(secrets.token_bytes(TOKEN), time.monotonic() + PATIENCE)
        self._strangers[connection] = stranger
        self._selector.register(connection, selectors.EVENT_READ, connection)
        with contextlib.suppress(OSError):
            connection.send(MAGIC + stranger.nonce)

    def _hear(self, connection: socket.socket) -> None:
        stranger = self._strangers[connection]
        with contextlib.suppress(OSError):
            piece = connection.recv(ANSWER - len(stranger.answer))
            answer = stranger.answer = stranger.answer + piece
            if piece and MAGIC.startswith(answer[: len(MAGIC)]):
                if len(answer) < ANSWER:
                    return
                nonces = stranger.nonce + answer[len(MAGIC) : -TOKEN]
                if hmac.compare_digest(answer[-TOKEN:], prove(self._credentials, "client", nonces)):
                    connection.send(prove(self._credentials, "server", nonces))
                    self._let_in(self._forget(connection))
                    return
        self._forget(connection).close()

    def _let_in(self, connection: socket.socket) -> None:
        try:
            self._admit(connection)
        except RuntimeError as error:  # No thread for it: a control group's limit shows only now.
            log.warning("cannot serve a connection: %s", error)
            connection.close()

    def _forget(self, connection: socket.socket) -> socket.socket:
        del self._strangers[connection]
        self._selector.unregister(connection)
        return connection
