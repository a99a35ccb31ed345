"""An archive as one more solver: workers read its trajectories, and stream them as usual."""

import itertools
import math
from collections.abc import Generator, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.domain import TRAINING, Assignment, CampaignError, Space
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.errors import SimulationError
from ogas_hpc.solvers.meshes import MeshFrame
from ogas_hpc.solvers.thinning import thin
from ogas_hpc.store.archive import Archive, find_archive
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.lists import Listed, read_lists

Steps: TypeAlias = Generator[Sequence[Frame], None, None]


class Replay:
    def __init__(self, directory: CampaignDirectory, space: Space) -> None:
        self._path, self._space = directory.campaign.data.replay or "", space
        self._campaign = directory.campaign
        self._lists = read_lists(directory.path, bool(self._path))
        self._archive = cache(self._open)

    def steps(self, assignment: Assignment) -> Steps | None:
        """What a solver would yield, or None if this simulation is for the solver."""
        listed = self._lists.get(assignment.attempt.purpose, Listed())
        row = listed.row(assignment.attempt.simulation)
        return None if row is None else self._checked(listed.group, row, assignment)

    def _open(self, group: str) -> Archive:
        archive = find_archive(Path(self._path))
        return Archive(archive.path / group) if group else archive

    def _checked(self, group: str, row: int, assignment: Assignment) -> Steps:
        attempt, unit = assignment.attempt, assignment.unit
        try:
            archive = self._archive(group)
            if row >= len(archive) or not np.allclose(
                self._space.unit(archive.point(row)), unit[: self._space.dimensions]
            ):
                cause = f"row {row} is not what it was when this campaign was submitted"
                raise CampaignError(cause, "restore the archive", file=archive.path)
            whole = attempt.purpose != TRAINING or self._campaign.data.archive
            yield from replayed(archive, row, None if whole else self._campaign, attempt.simulation)
        except CampaignError as error:
            raise SimulationError("crashed", f"{error.file}: {error.cause}") from error


def replayed(
    archive: Archive, row: int, thinned_for: Campaign | None = None, seed: int = 0
) -> Steps:
    """Of a mesh, only the points that `thinned_for` keeps are read. `seed` says which."""
    start, interval = (float(archive.columns[name][row]) for name in ("start_time", "interval"))
    problem, strata = archive.problem, None

    def about(number: int) -> tuple[float | None, Sequence[str], dict[str, str]]:
        time = start + number * interval if number else start
        return time if math.isfinite(time) else None, problem.fields, problem.units

    if not (kind := problem.mesh):
        for number, values in enumerate(itertools.chain.from_iterable(archive.blocks(row))):
            yield [Frame(values, *about(number))]
        return
    stored = archive.on_mesh(row)
    if thinned_for:
        strata = thin(thinned_for, archive.tiles.shape[0], kind, stored.strata)
        frames = stored.subset(strata.kept, np.random.default_rng([thinned_for.seed, seed]))
    else:
        frames = stored.whole()
    for number, (values, mesh) in enumerate(frames):
        yield [MeshFrame(values, *about(number), kind=kind, geometry=mesh, strata=strata)]
