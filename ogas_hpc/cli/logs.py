"""`ogas logs`"""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from ogas_hpc.cli.common import Directory
from ogas_hpc.cli.views import views
from ogas_hpc.domain import Role
from ogas_hpc.store.directory import CampaignDirectory


def command(
    path: Directory,
    role: Annotated[Role | None, typer.Option("--role", "-r", help="Only this role.")] = None,
    tail: Annotated[
        int, typer.Option("--tail", "-n", min=0, metavar="N", help="Lines of each log; 0 for all.")
    ] = 20,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Print new lines until the campaign ends.")
    ] = False,
) -> None:
    """Show the end of each job's log, oldest job first."""
    printer = _Printer(sys.stdout.buffer)
    for view, (_, jobs) in enumerate(views(CampaignDirectory(path))):
        for job in jobs:
            if role in (None, job.role):
                with suppress(FileNotFoundError):  # A job has no log until it starts.
                    printer.catch_up(job.log, tail if view == 0 else 0)
        if not follow:
            break
    if not printer.positions:
        print("No such job has started yet.", file=sys.stderr)


class _Printer:
    """Logs pass through as bytes: solvers print in any encoding."""

    def __init__(self, output: BinaryIO) -> None:
        self.positions: dict[Path, int] = {}
        self._output = output
        self._current: Path | None = None

    def catch_up(self, log: Path, tail: int) -> None:
        if log.stat().st_size == self.positions.get(log):
            return
        with log.open("rb") as file:
            if log != self._current:
                self._output.write(b"\n" * bool(self._current) + b"==> %s <==\n" % bytes(log))
                self._current = log
            file.seek(_start_of_last(file, tail) if tail else self.positions.get(log, 0))
            shutil.copyfileobj(file, self._output)
            self.positions[log] = file.tell()
        self._output.flush()


def _start_of_last(file: BinaryIO, lines: int) -> int:
    """Search from the end, since a log may be gigabytes long."""
    size, span = file.seek(0, os.SEEK_END), 4096
    while True:
        start = file.seek(max(0, size - span))
        found = file.read(size - start).splitlines(keepends=True)
        if len(found) > lines or start == 0:
            return size - sum(map(len, found[-lines:]))
        span *= 4
