"""The first rank's share of a checkpoint: copied between steps, written during them."""

from functools import partial
from pathlib import Path

from ogas_hpc.background import Background
from ogas_hpc.domain import State
from ogas_hpc.domain.messages import Saved, Snapshot
from ogas_hpc.store.checkpoints import write_part
from ogas_hpc.training.learner import Learner
from ogas_hpc.transport import Link


class Snapshots:
    def __init__(self, learner: Learner, link: Link) -> None:
        self._learner, self._link = learner, link
        self._writer = Background()
        self.wanted = False
        self.unplaced: dict[str, State] | None = None
        """A copy that waits for the coordinator to name its folder."""

    def take(self, *, last: bool = False) -> None:
        """Copy the state if one is wanted, and the one before is written."""
        if self._writer.settle() and self.wanted and not self.unplaced:
            self.wanted, self.unplaced = False, self._learner.state()
            self._link.send(Snapshot(self._learner.step, last))

    def place(self, staging: Path) -> None:
        assert self.unplaced
        self._writer.run(partial(self._write, staging, self.unplaced))
        self.unplaced = None

    def _write(self, staging: Path, parts: dict[str, State]) -> None:
        for name, state in parts.items():
            write_part(staging, name, state)
        self._link.send(Saved(list(parts)))
