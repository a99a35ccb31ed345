"""One state as a folder that is a Zarr group, with a checksum for each of its files."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from xxhash import xxh3_64

from ogas_hpc.domain import Array, State
from ogas_hpc.store.damage import DamagedError, reading
from ogas_hpc.store.files import sync, write_atomically
from ogas_hpc.store.layout import (
    METADATA,
    Packed,
    chunk_name,
    group_attributes,
    group_metadata,
    unpack,
)

VERSION = 1
_BLOCK = 4 << 20


def write_part(parent: Path, name: str, state: State) -> None:
    """Write and sync `parent/name`, with no copy of the arrays. Its `zarr.json` appears last."""
    packed, folder = Packed(state), parent / name
    folder.mkdir()
    for dtype in packed.dtypes:
        (folder / dtype).mkdir()
    files = {file: _write(folder / file, pieces) for file, pieces in packed.files()}
    for dtype in packed.dtypes:
        sync(folder / dtype)
    metadata = group_metadata("part", VERSION, dtypes=packed.dtypes, files=files, state=packed.tree)
    write_atomically(folder / METADATA, metadata)
    sync(parent)


def _write(path: Path, pieces: Iterable[memoryview]) -> tuple[int, str]:
    checksum = xxh3_64()
    with path.open("wb", buffering=_BLOCK) as file:
        for piece in pieces:
            checksum.update(piece)
            file.write(piece)
        file.flush()
        os.fsync(file.fileno())
        return file.tell(), checksum.hexdigest()


class Part:
    """A written part. Whatever reads it raises `DamagedError` rather than return a wrong byte."""

    def __init__(self, folder: Path) -> None:
        self._folder, path = folder, folder / METADATA
        with reading(path):
            self._attributes = group_attributes(path, path.read_bytes(), "part", VERSION)
        self._files: dict[str, tuple[int, str]] = self._attributes["files"]
        self.checksum: str = self._attributes["checksum"]

    def check_sizes(self) -> None:
        for name, (expected, _) in self._files.items():
            with reading(path := self._folder / name):
                if (size := path.stat().st_size) != expected:
                    raise DamagedError(path, f"the file has {size} bytes instead of {expected}")

    def verify(self) -> None:
        """Check every byte, in little memory."""
        self._scan({})

    def read(self) -> State:
        names = {dtype: chunk_name(dtype) for dtype in self._attributes["dtypes"]}
        kept = {name: np.empty(self._files[name][0], np.uint8) for name in names.values()}
        self._scan(kept)
        state: State = unpack(self._attributes["state"], {d: kept[n] for d, n in names.items()})
        return state

    def _scan(self, kept: dict[str, Array]) -> None:
        self.check_sizes()
        scratch = np.empty(_BLOCK, np.uint8)
        for name, (size, expected) in self._files.items():
            checksum = xxh3_64()
            with reading(path := self._folder / name), path.open("rb") as file:
                for start in range(0, size, _BLOCK):
                    block = (kept[name][start:] if name in kept else scratch).data[:_BLOCK]
                    checksum.update(block[: file.readinto(block)])
            if checksum.hexdigest() != expected:
                raise DamagedError(path, "the file is altered (its checksum differs)")
