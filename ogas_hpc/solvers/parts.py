"""The parts that ranks send, put together."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogas_hpc.domain import Array, Shape
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.errors import malformed
from ogas_hpc.solvers.mesh_parts import MeshJoiner
from ogas_hpc.solvers.wire import UNNAMED


class Part(NamedTuple):
    field: str
    unit: str
    values: Array
    start: Shape
    grid: Shape


class Assembly:
    """One frame."""

    def __init__(self) -> None:
        self.parts: dict[int, list[Part]] = defaultdict(list)
        self.shares: dict[int, Frame] = {}
        """On a mesh, each rank's points."""
        self.times: dict[int, float] = {}
        """Of the ranks that have ended it."""

    def frame(self, number: int, joiner: MeshJoiner) -> Frame:
        times = [time for time in self.times.values() if not math.isnan(time)]
        if times and not math.isclose(min(times), max(times), rel_tol=1e-6):
            cause = f"ranks give frame {number} times from {min(times):g} to {max(times):g}"
            raise malformed(cause, "end each frame on every rank")
        if self.shares and self.parts:
            raise malformed(f"only some ranks give frame {number} positions", "give them on all")
        if self.shares:
            return replace(joiner.joined(self.shares, number), time=min(times, default=None))
        fields: dict[str, list[Part]] = defaultdict(list)
        for _, parts in sorted(self.parts.items()):  # By rank, so that the order is always one.
            for part in parts:
                fields[part.field].append(part)
        grids = {part.grid for parts in fields.values() for part in parts}
        if not grids:
            raise malformed(f"frame {number} is empty", "send a field before a frame ends")
        if len(grids) > 1:
            cause = f"the fields of frame {number} have the grids {sorted(grids)}"
            raise malformed(cause, "send all on one grid")
        wholes = [_whole(parts, f'"{name}" in frame {number}') for name, parts in fields.items()]
        named = [name for name in fields if not name.startswith(UNNAMED)]
        units = {name: fields[name][0].unit for name in named if fields[name][0].unit}
        values = wholes[0][None] if len(wholes) == 1 else wholes
        return Frame(values, min(times, default=None), named, units)


def _whole(parts: list[Part], what: str) -> Array:
    grid = parts[0].grid
    if len(parts) == 1 and parts[0].values.shape == grid and not any(parts[0].start):
        return parts[0].values
    whole, covered = np.empty(grid, np.float32), np.zeros(grid, bool)
    for part in parts:
        shape = part.values.shape
        place = tuple(slice(at, at + size) for at, size in zip(part.start, shape, strict=True))
        if min(part.start) < 0 or whole[place].shape != shape:
            cause = f"a part of {what} has shape {shape} from cell {part.start}, in {grid}"
            raise malformed(cause, "`start` counts from 0 in C and Python, and from 1 in Fortran")
        if covered[place].any():
            cause = f"parts of {what} overlap, in the one from cell {part.start}"
            raise malformed(cause, "leave ghost cells out, and send each cell once in a frame")
        whole[place], covered[place] = part.values, True
    if not covered.all():
        cell = tuple(map(int, np.unravel_index(covered.argmin(), grid)))
        raise malformed(f"the parts of {what} leave a gap at cell {cell}", "send every cell")
    return whole
