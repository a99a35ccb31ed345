"""An archive as one more solver: workers read its trajectories, and stream them as usual."""

import itertools
import math
from collections.abc import Generator, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ogas_hpc.domain import Array, Assignment, CampaignError, Space
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.errors import SimulationError
from ogas_hpc.store.archive import Archive, find_archive
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.lists import Listed, read_lists

Steps: TypeAlias = Generator[Sequence[Frame], None, None]


class Replay:
    def __init__(self, directory: CampaignDirectory, space: Space) -> None:
        self._path, self._space = directory.campaign.data.replay or "", space
        self._lists = read_lists(directory.path, bool(self._path))
        self._archive = cache(self._open)

    def steps(self, assignment: Assignment) -> Steps | None:
        """What a solver would yield, or None if this simulation is for the solver."""
        listed = self._lists.get(assignment.attempt.purpose, Listed())
        row = listed.row(assignment.attempt.simulation)
        return None if row is None else self._checked(listed.group, row, assignment.unit)

    def _open(self, group: str) -> Archive:
        archive = find_archive(Path(self._path))
        return Archive(archive.path / group) if group else archive

    def _checked(self, group: str, row: int, unit: Array) -> Steps:
        try:
            archive = self._archive(group)
            if row >= len(archive) or not np.allclose(self._space.unit(archive.point(row)), unit):
                cause = f"row {row} is not what it was when this campaign was submitted"
                raise CampaignError(cause, "restore the archive", file=archive.path)
            yield from replayed(archive, row)
        except CampaignError as error:
            raise SimulationError("crashed", f"{error.file}: {error.cause}") from error


def replayed(archive: Archive, row: int) -> Steps:
    start, interval = (float(archive.columns[name][row]) for name in ("start_time", "interval"))
    fields, units = archive.problem.fields, archive.problem.units
    for number, values in enumerate(itertools.chain.from_iterable(archive.blocks(row))):
        time = start + number * interval if number else start
        yield [Frame(values, time if math.isfinite(time) else None, fields, units)]
