"""A sharded Zarr array of (simulation, time, channel, *grid), whose files only grow.

A shard is its index, then its chunks in order, each followed by its CRC-32C. So every offset
follows from the simulations' lengths. Zarr itself would write a whole shard again to add to it,
and would read a missing one as if it were empty.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from google_crc32c import value as crc32c

from ogas_hpc.domain import Array, Shape
from ogas_hpc.store.damage import DamagedError, reading
from ogas_hpc.store.files import sync

_CHUNK_BYTES, _SHARD_BYTES = 1 << 20, 1 << 30
_INDEX_ENTRIES, _FEWEST_ROWS = 4096, 16
_LONGER = 4
"""A simulation this many times as long as the first still lies in one shard."""
_POINTS, _POINT_CHUNKS = (256, 4096), 64
_CRC = 4
_ABSENT = 2**64 - 1


@dataclass(frozen=True)
class Tiles:
    folder: Path
    shape: Shape
    frames: int
    """In a chunk, which belongs to one simulation."""
    chunks: int
    """Of one simulation, in a shard."""
    rows: int
    """Simulations in a shard. The shards that share them are a band."""

    @classmethod
    def fitting(cls, folder: Path, shape: Shape, length: int) -> Self:
        """Tiles that suit simulations of about `length` frames."""
        size = 4 * math.prod(shape) * length
        chunks = min(length, math.ceil(size / _CHUNK_BYTES))
        rows = min(_SHARD_BYTES // size, _INDEX_ENTRIES // (_LONGER * chunks))
        frames = math.ceil(length / chunks)
        return cls(folder, shape, frames, _LONGER * chunks, max(rows, _FEWEST_ROWS))

    @classmethod
    def for_points(cls, folder: Path, width: int, length: int) -> Self:
        """Tiles whose "frames" are points. Chunks are small, since subsets are read from them."""
        points = int(np.clip(length // _LONGER, *_POINTS))
        chunks = max(_POINT_CHUNKS, _LONGER * math.ceil(length / points))
        rows = min(_SHARD_BYTES // (4 * width * length), _LONGER * _INDEX_ENTRIES // chunks)
        return cls(folder, (width,), points, chunks, max(rows, _FEWEST_ROWS))

    def write(self, lengths: Sequence[int], blocks: Iterable[Array]) -> int:
        """Write the row after those of `lengths`, and return its length. `seal` shows it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        length = 0
        for number, (count, data) in enumerate(self._chunked(blocks)):
            path, offset = self._place(lengths, len(lengths), number)
            with open(path, "r+b", opener=_creating) as file:
                file.seek(offset)
                file.write(data)
                file.write(_crc(data))
            length += count
        return length

    def seal(self, lengths: Sequence[int], first: int) -> None:
        """Make the shards from row `first` on hold just what `lengths` counts, durably."""
        for path in self.folder.glob("c.*"):
            band, column = map(int, path.name.split(".")[1:3])
            if band < first // self.rows:
                continue
            counts = self._counts(lengths[band * self.rows : (band + 1) * self.rows], column)
            if not (total := int(counts.sum())):
                path.unlink()
                continue
            present = np.zeros((self.rows, self.chunks), bool)
            present[: len(counts)] = np.arange(self.chunks) < counts[:, None]
            index = np.full((self.rows, self.chunks, 2), _ABSENT, "<u8")
            index[present] = [(self._offset(number), self._stride) for number in range(total)]
            with path.open("r+b") as file:
                file.write(index.tobytes() + _crc(index.tobytes()))
                file.truncate(self._offset(total))
            sync(path)
        sync(self.folder)

    def read(self, lengths: Sequence[int], row: int, start: int, stop: int) -> Iterator[Array]:
        """The frames `[start:stop]` of a row, a chunk at a time."""
        for number in range(start // self.frames, math.ceil(stop / self.frames)):
            path, offset = self._place(lengths, row, number)
            with reading(path), path.open("rb") as file:
                file.seek(offset)
                data, crc = file.read(self._stride - _CRC), file.read(_CRC)
            if crc != _crc(data):
                raise DamagedError(path, "the file is cut short or altered (a checksum differs)")
            first = number * self.frames
            chunk = np.frombuffer(data, "<f4").reshape(-1, *self.shape)
            yield chunk[max(0, start - first) : stop - first]

    @property
    def _stride(self) -> int:
        return 4 * math.prod(self.shape) * self.frames + _CRC

    def _offset(self, chunks_before: int) -> int:
        return 16 * self.rows * self.chunks + _CRC + chunks_before * self._stride

    def _counts(self, lengths: Sequence[int], column: int) -> Array:
        """The chunks that each of these rows has in a band's shard number `column`."""
        chunks = -(-np.array(lengths, np.int64) // self.frames)
        return np.clip(chunks - column * self.chunks, 0, self.chunks)

    def _place(self, lengths: Sequence[int], row: int, chunk: int) -> tuple[Path, int]:
        band, (column, within) = row // self.rows, divmod(chunk, self.chunks)
        before = int(self._counts(lengths[band * self.rows : row], column).sum())
        name = f"c.{band}.{column}" + ".0" * len(self.shape)
        return self.folder / name, self._offset(before + within)

    def _chunked(self, blocks: Iterable[Array]) -> Iterator[tuple[int, bytes]]:
        chunk, filled = np.empty((self.frames, *self.shape), "<f4"), 0
        for block in blocks:
            if block.shape[1:] != self.shape:
                raise ValueError(f"frames of shape {block.shape[1:]} follow ones of {self.shape}")
            while count := min(len(block), self.frames - filled):
                chunk[filled : filled + count] = block[:count]
                block, filled = block[count:], (filled + count) % self.frames
                if not filled:
                    yield self.frames, chunk.tobytes()
        if filled:
            chunk[filled:] = np.nan
            yield filled, chunk.tobytes()


def _crc(data: bytes) -> bytes:
    return int(crc32c(data)).to_bytes(_CRC, "little")


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)
