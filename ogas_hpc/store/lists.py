"""Points that were fixed at submission: rows of an archive to replay, then a user's design."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ogas_hpc.domain import Array, Proposal
from ogas_hpc.store.parts import Part, write_part

LISTS = "lists.zarr"
REPLAYED, DESIGNED = "archive", "design"
"""The sources of listed points."""


@dataclass(frozen=True, eq=False)
class Listed:
    """The first simulations of one purpose."""

    units: Array = field(default_factory=lambda: np.empty((0, 0)))
    rows: Array = field(default_factory=lambda: np.empty(0, np.int64))
    """The archive's row for each of the first units. The solver runs the others."""
    group: str = ""
    """The folder, inside the archive, that has those rows."""
    endless: bool = False
    """After its last point, the list starts again."""

    def proposal(self, simulation: int) -> Proposal | None:
        if (place := self._place(simulation)) >= len(self.units):
            return None
        return Proposal(self.units[place], REPLAYED if place < len(self.rows) else DESIGNED)

    def row(self, simulation: int) -> int | None:
        place = self._place(simulation)
        return int(self.rows[place]) if place < len(self.rows) else None

    def _place(self, simulation: int) -> int:
        return simulation % len(self.units) if self.endless else simulation


def write_lists(directory: Path, lists: dict[str, Listed]) -> None:
    if lists:
        write_part(directory, LISTS, {purpose: vars(listed) for purpose, listed in lists.items()})


def read_lists(directory: Path, expected: bool) -> dict[str, Listed]:
    """By purpose. If they are `expected`, a missing file is damage."""
    stored = Part(directory / LISTS).read() if expected else {}
    return {purpose: Listed(**listed) for purpose, listed in stored.items()}
