"""A worker's scratch: its solver's output and case, which outlive a solver that crashes."""

import contextlib
import logging
import os
import shutil
import sys
from pathlib import Path

from msgspec.structs import replace

from ogas_hpc.config.program import PROGRAM
from ogas_hpc.domain.messages import Failed
from ogas_hpc.solvers.programs import CASE, new_scratch
from ogas_hpc.solvers.surroundings import own_mpi, sweep
from ogas_hpc.store.directory import CampaignDirectory

log = logging.getLogger(__name__)

OUTPUT = "output.log"
_MARK = "OGAS_SCRATCH"
_TAIL_BYTES = 4000


class Workplace:
    def __init__(self, directory: CampaignDirectory) -> None:
        campaign = directory.campaign
        self._kept, self._slots = directory.path / "failed", campaign.program.keep_failed
        self._echoes = campaign.problem.solver != PROGRAM  # A program's output can be vast.
        self._scratch = new_scratch(campaign)
        self.path = Path(self._scratch.name)
        self.environment = {**own_mpi(self.path / "mpi"), _MARK: str(self.path)}
        self._output = (self.path / OUTPUT).open("a+b", buffering=0)

    def echo(self) -> None:
        """Pass what a Python solver has printed on to the job's log."""
        if self._echoes and (printed := self._output.read()):
            with contextlib.suppress(OSError):
                sys.stderr.buffer.write(printed)
                sys.stderr.flush()

    def documented(self, failed: Failed) -> Failed:
        """Add the end of the solver's output, and keep its case if there is room."""
        descriptor = self._output.fileno()
        tail = os.pread(descriptor, _TAIL_BYTES, max(os.fstat(descriptor).st_size - _TAIL_BYTES, 0))
        detail = failed.detail
        try:
            if kept := self._keep_case():
                detail += f" (its case is kept in {kept.relative_to(self._kept.parent)})"
        except OSError as error:
            log.warning("a failed case cannot be kept: %s", error)
        return replace(failed, detail=detail, log=tail.decode(errors="replace").strip())

    def sweep(self) -> None:
        """End whatever a dead solver process had started."""
        sweep(_MARK, str(self.path))

    def clear(self) -> None:
        self.echo()
        if self._output.seek(0, os.SEEK_END):
            self._output.truncate(self._output.seek(0))
        shutil.rmtree(self.path / CASE, ignore_errors=True)

    def close(self) -> None:
        self.echo()
        self._output.close()
        self._scratch.cleanup()

    def _keep_case(self) -> Path | None:
        for slot in range(self._slots if (self.path / CASE).is_dir() else 0):
            kept = self._kept / str(slot + 1)
            with contextlib.suppress(FileExistsError):
                kept.mkdir(parents=True)  # Only one worker succeeds.
                shutil.copy(self.path / OUTPUT, kept)
                shutil.copytree(self.path / CASE, kept / CASE, symlinks=True)
                return kept
        return None
