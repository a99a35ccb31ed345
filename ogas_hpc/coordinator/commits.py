"""Gathers the parts of a checkpoint from their writers, and commits them as one."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ogas_hpc.background import Background
from ogas_hpc.coordinator.agenda import Agenda
from ogas_hpc.coordinator.clock import awake
from ogas_hpc.coordinator.crew import Broken, Crew
from ogas_hpc.coordinator.sampler_link import SamplerLink
from ogas_hpc.domain import CampaignError, State
from ogas_hpc.domain.messages import Save, Saved, Snapshot, TakeSnapshot
from ogas_hpc.store.checkpoints import Checkpoint, DamagedError, write_part
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.journal import Journal

log = logging.getLogger(__name__)

_SAMPLER_SECONDS = 5


@dataclass
class _Commit:
    snapshot: Snapshot
    mark: tuple[int, int]
    staging: Path
    agenda: State
    sampler_deadline: float
    saved: list[Saved] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)


def starting_point(directory: CampaignDirectory) -> Checkpoint | None:
    """Return the newest whole checkpoint, having cleared away what must not be built on."""
    checkpoints = directory.checkpoints
    checkpoints.clear_staging()
    checkpoint, damaged = checkpoints.newest_whole()
    for damage in damaged:
        log.warning("passing over the damaged checkpoint %s: %s", damage.path.name, damage.cause)
    if damaged and not checkpoint:
        raise CampaignError(
            f"every checkpoint is damaged; the newest: {damaged[0].cause}",
            "restore one from a copy, or submit a new campaign",
            file=damaged[0].path,
        )
    checkpoints.set_aside(damaged)
    return checkpoint


class Commits:
    def __init__(
        self,
        directory: CampaignDirectory,
        journal: Journal,
        crew: Crew,
        agenda: Agenda,
        sampler: SamplerLink,
    ) -> None:
        self._directory, self._journal = directory, journal
        self._crew, self._agenda, self._sampler = crew, agenda, sampler
        self._settings = directory.campaign.checkpoint
        self.patience = directory.campaign.cluster.grace / 4
        """How long a commit waits for the buffers' frames."""
        self.closed = False
        """The ranks have stopped, and their last state is committed."""
        self._background = Background()
        self._snapshots: deque[Snapshot] = deque()
        self._open: _Commit | None = None
        self._committed = self._mark(crew.progress.step)
        self._asked = awake()

    @property
    def behind(self) -> bool:
        """Whether anything has moved since the last commit."""
        return self._mark(self._crew.progress.step) != self._committed

    def take(self, report: Snapshot | Saved) -> None:
        if isinstance(report, Snapshot):
            self._snapshots.append(report)
        elif self._open:
            self._open.saved.append(report)

    def tick(self, now: float) -> None:
        if self._open and now - self._asked > (limit := self._directory.campaign.cluster.patience):
            raise Broken(f"a checkpoint takes longer than cluster.patience = {limit:g} s")
        if not self._background.settle():
            return
        if commit := self._open:
            all_saved = len(commit.saved) > self._crew.nodes
            if all_saved and (not self._sampler.state_due or now > commit.sampler_deadline):
                self._background.run(partial(self._write, commit, self._sampler.state), self._end)
        elif self._snapshots:
            self._begin(self._snapshots.popleft(), now)
        elif now - self._asked > self._settings.every and self.behind and self._crew.assembled:
            self._asked = now
            self._crew.tell("rank", TakeSnapshot(stop=False), 0)

    def _mark(self, step: int) -> tuple[int, int]:
        return step, self._agenda.outstanding

    def _begin(self, snapshot: Snapshot, now: float) -> None:
        self._asked, mark = now, self._mark(snapshot.step)
        if snapshot.last and mark == self._committed:
            self.closed = True
            return
        # The ledger is taken first, so the buffers hold all that it counts as done.
        staging = self._directory.checkpoints.begin(snapshot.step)
        deadline = now + min(_SAMPLER_SECONDS, self.patience)
        self._open = _Commit(snapshot, mark, staging, self._agenda.state(), deadline)
        self._crew.tell("buffer", Save(str(staging), self.patience))
        self._crew.tell("rank", Save(str(staging), self.patience), 0)
        self._sampler.ask_for_state()

    def _write(self, commit: _Commit, sampler: State | None) -> _Commit:
        shards = sorted({shard for saved in commit.saved for shard in saved.shards})
        self._agenda.log.sync()
        for held in self._agenda.held_out.values():
            held.store.flush()
        write_part(commit.staging, "ledger", {**commit.agenda, "shards": shards})
        write_part(commit.staging, "sampler", {"state": sampler})
        parts = ["ledger", "sampler", *(part for saved in commit.saved for part in saved.parts)]
        if self._directory.superseded(self._journal):
            raise Broken("a newer trainer has taken over")
        try:
            path = self._directory.checkpoints.commit(commit.staging, parts)
        except CampaignError as error:
            raise Broken(error.line) from error
        log.info("committed %s in %.2f s", path.name, time.monotonic() - commit.began)
        self._remove_unused_shards()
        return commit

    def _end(self, commit: _Commit) -> None:
        if commit.mark != self._committed:
            self._journal.note_progress()
        self._open, self._committed, self.closed = None, commit.mark, commit.snapshot.last
        if self._agenda.archivist:
            self._agenda.archivist.follow(commit.agenda["log"], self._journal)

    def _remove_unused_shards(self) -> None:
        try:
            ledgers = [Checkpoint(p).read("ledger") for p in self._directory.checkpoints.paths()]
        except DamagedError:
            return  # Which shards it needs is unknown. It is soon pruned.
        used = {shard for ledger in ledgers for shard in ledger["shards"]}
        for file in self._directory.buffer.glob("*"):
            # A shard that is still being written has its name inside a temporary one.
            if not any(shard in file.name for shard in used):
                file.unlink(missing_ok=True)
