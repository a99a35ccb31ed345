"""An open attempt's frames, kept aside until it ends."""

import math
import threading
from tempfile import SpooledTemporaryFile

import numpy as np

from ogas_hpc.domain import Array, Assignment, Shape, Trajectory
from ogas_hpc.domain.parcel import split, unpack


class Tape:
    """In memory up to `memory` bytes, then in a file with no name. `mesh` is a parcel's floats."""

    def __init__(
        self, of: Assignment, shape: Shape, mesh: int, memory: int, folder: str | None = None
    ) -> None:
        self._of, self._shape, self._mesh, self._memory = of, tuple(shape), mesh, memory
        self._file = SpooledTemporaryFile(memory, dir=folder)  # noqa: SIM115
        self._moves = SpooledTemporaryFile(memory, dir=folder)  # noqa: SIM115
        self._frames = 0
        self._starts: list[int] = []
        """The first frame on each mesh."""
        self._lock = threading.Lock()

    def write(self, memory: memoryview, frames: int) -> None:
        """Take the block with which `memory` starts. One of no frames is a mesh."""
        with self._lock:
            if self._file.closed:
                return
            if frames:
                self._file.write(memory[: 4 * math.prod(self._shape) * frames])
                self._frames += frames
            else:
                self._moves.write(memory[: 4 * self._mesh])
                self._starts.append(self._frames)

    def trajectory(self) -> Trajectory:
        frames = self._floats(self._file).reshape(-1, *self._shape)
        parcels = self._floats(self._moves).reshape(len(self._starts), self._mesh)
        meshes = [split(parcel.rows, parcel.counts) for parcel in map(unpack, parcels)]
        if len(meshes) > 1:
            spans = np.diff([*self._starts, self._frames]).tolist()
            meshes = [mesh for mesh, span in zip(meshes, spans, strict=True) for _ in range(span)]
        unit = np.array(self._of.unit, np.float64)
        return Trajectory(self._of.attempt.simulation, unit, frames, tuple(meshes))

    def close(self) -> None:
        with self._lock:
            self._file.close()
            self._moves.close()

    def _floats(self, file: SpooledTemporaryFile[bytes]) -> Array:
        if file.tell() > self._memory:
            file.flush()
            return np.memmap(file, np.float32, "r")
        file.seek(0)
        return np.frombuffer(file.read(), np.float32)
