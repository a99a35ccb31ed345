"""Writes that survive a crash: synced first, then made visible by one rename."""

import errno
import os
import secrets
from pathlib import Path

_STALE_TRIES = 5


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`; a reader sees all of the old file or all of the new."""
    partial = partial_name(path)
    try:
        partial.write_bytes(data)
        publish(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read_replaced(path: Path) -> bytes:
    """Read a file that another node keeps replacing, which on NFS makes open handles stale."""
    for _ in range(_STALE_TRIES):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
    return path.read_bytes()


def tail(path: Path, size: int) -> str:
    """The last `size` bytes of a log, which may not be there yet."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""


def partial_name(path: Path) -> Path:
    """A hidden name beside `path` that no other writer, on any node, will pick."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def publish(partial: Path, path: Path) -> None:
    """Give a finished file or folder its real name, durably."""
    sync(partial)
    partial.rename(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Put a file's bytes, or a folder's names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
