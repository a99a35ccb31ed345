"""Scalars in TensorBoard's event files.

The usual writers import torch, or start a thread that blocks its caller once the disk is full.
An event is a protocol buffer; the numbers below are those of its fields.
"""

import struct
import time
from collections.abc import Mapping
from pathlib import Path

import google_crc32c
import numpy as np

_SESSION_START = b"\x08\x01"


class Events:
    """One incarnation's file. It tells readers to forget what they have after `step`."""

    def __init__(self, folder: Path, incarnation: int, step: int) -> None:
        # Readers take files in the order of their names, and the clocks of nodes may differ.
        self._path = folder / f"events.out.tfevents.{incarnation:06}"
        version = _event(0, _nested(3, b"brain.Event:2"))
        self._preamble = version + _event(step + 1, _nested(7, _SESSION_START))

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        with np.errstate(over="ignore"):
            values = b"".join(
                _nested(1, _nested(1, tag.encode()) + b"\x15" + np.array(value, "<f4").tobytes())
                for tag, value in scalars.items()
            )
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab") as file:
            file.write(self._preamble + _event(step, _nested(5, values)))
        self._preamble = b""


def _event(step: int, content: bytes) -> bytes:
    event = b"\x09" + struct.pack("<d", time.time()) + b"\x10" + _varint(step) + content
    return _checked(struct.pack("<Q", len(event))) + _checked(event)


def _nested(field: int, content: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _checked(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
