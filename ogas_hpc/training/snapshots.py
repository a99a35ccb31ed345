"""The first rank's share of a checkpoint: copied between steps, written during them."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from ogas_hpc.domain import State
from ogas_hpc.domain.messages import Saved, Snapshot
from ogas_hpc.store.checkpoints import write_part
from ogas_hpc.training.learner import Learner
from ogas_hpc.transport import Link


class Snapshots:
    def __init__(self, learner: Learner, link: Link) -> None:
        self._learner, self._link = learner, link
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self.wanted = False
        self.unplaced: dict[str, State] | None = None
        """A copy that waits for the coordinator to name its folder."""

    def take(self, *, last: bool = False) -> bool:
        """Copy the state if one is wanted and the one before is written. Say whether it did."""
        if self._writing and self._writing.done():
            self._writing.result()
            self._writing = None
        if not self.wanted or self.unplaced or self._writing:
            return False
        self.wanted, self.unplaced = False, self._learner.state()
        self._link.send(Snapshot(self._learner.step, last))
        return True

    def place(self, staging: Path) -> None:
        assert self.unplaced
        self._writing = self._writer.submit(self._write, staging, self.unplaced)
        self.unplaced = None

    def _write(self, staging: Path, parts: dict[str, State]) -> None:
        for name, state in parts.items():
            write_part(staging, name, state)
        self._link.send(Saved(list(parts)))
