"""Messages on a byte stream: a length, then MessagePack. An empty one is a heartbeat."""

import struct
from collections.abc import Iterator
from typing import Any

import msgspec

from ogas_hpc.domain import encode
from ogas_hpc.transport.errors import TransportError

MAX_MESSAGE = 256 * 2**20
_LENGTH = struct.Struct("<I")
HEARTBEAT = _LENGTH.pack(0)


def pack(message: object) -> bytes:
    body = encode(message)
    return _LENGTH.pack(len(body)) + body


def decode(decoder: msgspec.msgpack.Decoder[Any], body: bytes | bytearray) -> Any:
    try:
        return decoder.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise TransportError(f"the peer sent a malformed message: {error}") from error


class Parser:
    """Holds only the bytes that have arrived, whatever length they claim."""

    def __init__(self, decoder: msgspec.msgpack.Decoder[Any]) -> None:
        self._decoder = decoder
        self._held = bytearray()

    def feed(self, data: bytes | memoryview) -> Iterator[Any]:
        """Yield the messages that `data` completes."""
        self._held += data
        while len(self._held) >= _LENGTH.size:
            (length,) = _LENGTH.unpack_from(self._held)
            if length > MAX_MESSAGE:
                raise TransportError(f"a message of {length} bytes is over the limit of 256 MiB")
            end = _LENGTH.size + length
            if len(self._held) < end:
                return
            body = self._held[_LENGTH.size : end]
            del self._held[:end]
            if body:
                yield decode(self._decoder, body)
