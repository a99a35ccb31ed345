"""Keeps a campaign's archive in step with its checkpoints, in the background.

The archive's rows are the done simulations in the order of the simulation log, as far as the last
checkpoint counts it. So a rollback only ever cuts rows from the end.
"""

import logging
import math
import time
from collections import deque

from ogas_hpc.background import Background
from ogas_hpc.coordinator.held_out import HeldOutSet
from ogas_hpc.domain import Problem, SimulationRecord
from ogas_hpc.domain.levels import placed, with_level
from ogas_hpc.store.archive import ARCHIVE
from ogas_hpc.store.archive_writer import ArchiveWriter, Row
from ogas_hpc.store.damage import DamagedError
from ogas_hpc.store.directory import CALIBRATION, VALIDATION, CampaignDirectory
from ogas_hpc.store.journal import Journal
from ogas_hpc.store.simulations import read_log
from ogas_hpc.store.spool import SPOOL, SpoolReader

log = logging.getLogger(__name__)

_LATE_SECONDS = 120
"""How long a file that another node wrote may take to appear."""
_COMMIT_SECONDS = 60


class Archivist:
    def __init__(
        self,
        directory: CampaignDirectory,
        problem: Problem,
        validation: HeldOutSet | None,
        calibration: HeldOutSet | None = None,
    ) -> None:
        """The simulation log must have been rolled back to the checkpoint."""
        self._directory, self._problem = directory, (problem := with_level(problem))
        self._held_out = {VALIDATION: validation, CALIBRATION: calibration}
        self._journal = directory.journal()
        self._writer = ArchiveWriter(directory.path / ARCHIVE, problem)
        self._spool = SpoolReader(directory.path / SPOOL)
        self._spool.clear_partials()
        self._background = Background()
        self._noted: deque[tuple[int, SimulationRecord]] = deque()

        ended: dict[int, SimulationRecord] = {}
        for record in read_log(directory.simulation_log):
            if record.state != "running":
                ended.setdefault(record.id, record)
        places = {simulation: place for place, simulation in enumerate(ended)}
        kept = [simulation for simulation in self._writer.simulations if simulation in places]
        self._writer.cut(len(kept))
        settled = places[kept[-1]] + 1 if kept else 0
        self._settled = set(list(ended)[:settled])
        self._due = deque(list(ended.values())[settled:])
        self._background.run(self._store)

    def note(self, record: SimulationRecord, log_size: int) -> None:
        if record.state != "running":
            self._noted.append((log_size, record))

    def follow(self, log_size: int, journal: Journal) -> None:
        """A checkpoint that counts this much of the log is committed. Raise any earlier error."""
        self._journal = journal
        while self._noted and self._noted[0][0] <= log_size:
            self._due.append(self._noted.popleft()[1])
        self._background.settle()
        self._background.run(self._store)

    def finish(self) -> None:
        """Wait until the archive holds all that the last checkpoint counts."""
        self._background.run(self._store)
        self._background.settle(wait=True)

    def _store(self) -> None:
        began = committed = time.monotonic()
        for _ in range(len(self._due)):
            record = self._due[0]  # It stays due if it cannot be written.
            if self._directory.superseded(self._journal):
                return
            if record.state == "done" and record.id not in self._settled:
                self._add(record, began + _LATE_SECONDS)
            self._settled.add(self._due.popleft().id)
            if time.monotonic() - committed > _COMMIT_SECONDS:
                self._commit()
                committed = time.monotonic()
        self._commit()
        for name, held in self._held_out.items():
            if held and held.on_disk and self._writer.simulations:
                self._store_held_out(name, held)

    def _commit(self) -> None:
        self._writer.commit()
        self._spool.discard(self._settled)

    def _add(self, record: SimulationRecord, deadline: float) -> None:
        while not (found := self._spool.find(record.id, record.unit)):
            if time.monotonic() > deadline:
                log.error("simulation %d is not archived: its frames are missing", record.id)
                return
            time.sleep(1)
        if not self._writer.problem.fields:  # A user's solver names them with its first frame.
            self._writer.problem = self._journal.seen(self._problem)
        length = self._spool.length(*found)
        start, end = (math.nan if t is None else t for t in (record.start_time, record.end_time))
        times = (start, (end - start) / (length - 1)) if length > 1 else (end, math.nan)
        row = Row(record.id, record.source, self._problem.space.point(record.unit), *times)
        try:
            self._spool.copy(*found, row, self._writer)
        except DamagedError as error:
            log.error("simulation %d is not archived: %s: %s", record.id, error.path, error.cause)

    def _store_held_out(self, name: str, held: HeldOutSet) -> None:
        writer = ArchiveWriter(self._writer.path / name, self._writer.problem)
        if len(stored := set(writer.simulations)) < held.ledger.done:
            for each in held.store.trajectories(held.ledger.budget):
                if each.simulation not in stored:
                    point = self._problem.space.point(placed(self._problem, each.unit))
                    writer.add_trajectory(Row(each.simulation, name, point), each)
            writer.commit()
        if len(writer.simulations) >= held.ledger.done:
            self._held_out[name] = None
