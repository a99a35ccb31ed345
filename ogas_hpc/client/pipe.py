"""The line between a worker and its solver's process."""

from multiprocessing.connection import Connection
from typing import Any

from ogas_hpc.domain import decoder, encode


class Pipe:
    def __init__(self, descriptor: int, incoming: Any) -> None:
        self._connection = Connection(descriptor)
        self._decoder = decoder(incoming)

    def send(self, message: object) -> None:
        self._connection.send_bytes(encode(message))

    def receive(self, timeout: float | None = None) -> Any:
        """Return None after `timeout`. Raise EOFError or ConnectionError if the other is gone."""
        if not self._connection.poll(timeout):
            return None
        return self._decoder.decode(self._connection.recv_bytes())

    def close(self) -> None:
        self._connection.close()
