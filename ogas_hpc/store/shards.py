"""Shards: many entries of frames in one file, which is a Zarr group in an uncompressed zip."""

import math
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np

from ogas_hpc.domain import Array, State
from ogas_hpc.store.damage import DamagedError, reading
from ogas_hpc.store.files import partial_name, publish
from ogas_hpc.store.layout import (
    METADATA,
    Packed,
    array_metadata,
    chunk_name,
    group_attributes,
    group_metadata,
    raw_bytes,
    unpack,
)

__all__ = ["DamagedError", "Shard", "ShardWriter"]

VERSION = 1
_CHUNK = 1 << 20
"""Bytes in a chunk of frames: the least that a read fetches and checks."""
_FLOAT = np.dtype("<f4")
_ZIP_ERRORS = (BadZipFile, EOFError, KeyError, RuntimeError, ValueError)


class ShardWriter:
    """Streams entries to a hidden file, which `close` renames. After an error, `abandon` it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        """Bytes of frames so far."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self._partial = partial_name(path)
        self._zip = ZipFile(self._partial, "x")
        self._metas: list[State] = []
        self._extents: list[list[int]] = []
        self._chunks = 0
        self._pending = bytearray()

    def add(self, meta: State, blocks: Iterable[Array]) -> None:
        """Add an entry, whose frames `(time, *shape)` come in blocks that may then be reused."""
        start, frames, shape = self.size // _FLOAT.itemsize, 0, None
        for block in blocks:
            if shape not in (None, block.shape[1:]):
                raise ValueError(f"frames of shape {block.shape[1:]} follow ones of shape {shape}")
            frames, shape = frames + len(block), block.shape[1:]
            self._append(raw_bytes(block.astype(_FLOAT, copy=False)))
        self._metas.append(meta)
        self._extents.append([start, frames, *(shape or ())])

    def close(self) -> None:
        try:
            self._finish()
            publish(self._partial, self.path)
        finally:
            self.abandon()

    def abandon(self) -> None:
        with suppress(OSError):  # On a full disk, closing fails too.
            self._zip.close()
        self._partial.unlink(missing_ok=True)

    def _append(self, data: memoryview) -> None:
        self.size += len(data)
        while len(data) >= (room := _CHUNK - len(self._pending)):
            self._write_chunk(data[:room])
            data = data[room:]
        self._pending += data

    def _write_chunk(self, rest: bytes | memoryview) -> None:
        self._write(chunk_name("frames", self._chunks), [self._pending, rest])
        self._chunks += 1
        self._pending = bytearray()

    def _write(self, name: str, pieces: Iterable[bytes | bytearray | memoryview]) -> None:
        with self._zip.open(ZipInfo(name), "w") as member:
            for piece in pieces:
                member.write(piece)

    def _finish(self) -> None:
        # Zarr wants the last chunk as long as the others; a lone one can fit its contents.
        chunk_bytes = min(_CHUNK, self.size)
        if self._pending:
            self._write_chunk(bytes(chunk_bytes - len(self._pending)))
        size, chunk = self.size // _FLOAT.itemsize, max(1, chunk_bytes // _FLOAT.itemsize)
        self._write(f"frames/{METADATA}", [array_metadata("float32", size, chunk)])
        packed = Packed({"entries": self._metas})
        for name, pieces in packed.files():
            self._write(name, pieces)
        index = {"chunk": chunk, "extents": self._extents, "dtypes": packed.dtypes}
        self._write(METADATA, [group_metadata("shard", VERSION, **index, state=packed.tree)])
        self._zip.close()


class Shard:
    """Reads a shard, checking what it reads. Reading in the order of writing is quickest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, *_ZIP_ERRORS):
            self._zip = ZipFile(path)
        attributes = group_attributes(path, self._member(METADATA), "shard", VERSION)
        chunks = {
            dtype: np.frombuffer(bytearray(self._member(chunk_name(dtype))), np.uint8)
            for dtype in attributes["dtypes"]
        }
        self.entries: list[State] = unpack(attributes["state"], chunks)["entries"]
        self._extents: list[list[int]] = attributes["extents"]
        self._chunk_size: int = attributes["chunk"]
        self._last = (-1, np.empty(0, _FLOAT))
        self._lock = threading.Lock()

    def read(self, index: int, start: int = 0, stop: int | None = None) -> Array:
        """The frames `[start:stop]` of an entry."""
        _, count, *shape = self._extents[index]
        times, size = range(count)[start:stop], math.prod(shape)
        return self.floats(index, times.start * size, len(times) * size).reshape(len(times), *shape)

    def floats(self, index: int, start: int, count: int) -> Array:
        """Consecutive values of an entry, whatever its shape."""
        position = self._extents[index][0] + start
        rest = floats = np.empty(count, np.float32)
        while rest.size:
            number, within = divmod(position, self._chunk_size)
            values = self._chunk(number)[within:][: rest.size]
            rest[: values.size] = values
            position, rest = position + values.size, rest[values.size :]
        return floats

    def verify(self) -> None:
        """Check all the frames, in little memory."""
        size = sum(math.prod(shape) for _, *shape in self._extents)
        for number in range(math.ceil(size / self._chunk_size)):
            self._chunk(number)

    def close(self) -> None:
        self._zip.close()

    def _chunk(self, number: int) -> Array:
        with self._lock:
            if self._last[0] != number:
                data = self._member(chunk_name("frames", number))
                if len(data) != self._chunk_size * _FLOAT.itemsize:
                    raise DamagedError(self.path, f"chunk {number} of the frames is cut short")
                self._last = (number, np.frombuffer(data, _FLOAT))
            return self._last[1]

    def _member(self, name: str) -> bytes:
        """The zip format has a CRC-32 for each member, which `read` checks."""
        with reading(self.path, *_ZIP_ERRORS):
            if (member := self._zip.getinfo(name)).compress_type:
                raise BadZipFile(f"{name} claims to be compressed")
            return self._zip.read(member)
