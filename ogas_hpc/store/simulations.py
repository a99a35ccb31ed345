"""The simulation log. It only grows, so a checkpoint needs to hold nothing but its length."""

import os
from collections.abc import Iterator
from pathlib import Path

from ogas_hpc.domain import CampaignError, SimulationRecord, decoder, encode

_LENGTH_BYTES = 4
_records = decoder(SimulationRecord)


class SimulationLog:
    """The writing end, rolled back to `size` bytes."""

    def __init__(self, path: Path, size: int) -> None:
        self._file = path.open("ab")
        if self._file.tell() < size:
            raise CampaignError(
                f"it holds {self._file.tell()} bytes, and the checkpoint needs {size}",
                "restore the file from a copy of the campaign",
                file=path,
            )
        self._file.truncate(size)
        self.size = size

    def append(self, record: SimulationRecord) -> None:
        body = encode(record)
        self.size += self._file.write(len(body).to_bytes(_LENGTH_BYTES, "little") + body)

    def flush(self) -> None:
        self._file.flush()

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())


def read_log(path: Path) -> Iterator[SimulationRecord]:
    """Yield every whole line. The last may be torn, or still being written."""
    if not path.exists():
        return
    with path.open("rb") as file:
        while length := int.from_bytes(file.read(_LENGTH_BYTES), "little"):
            body = file.read(length)
            if len(body) < length:
                return
            yield _records.decode(body)
