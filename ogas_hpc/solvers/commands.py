"""One simulation's chain of commands. They write where this process does."""

import contextlib
import os
import secrets
import shlex
import signal
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from ogas_hpc.processes import describe_exit
from ogas_hpc.solvers.errors import SimulationError
from ogas_hpc.solvers.surroundings import sweep

FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP, -signal.SIGINT)
"""Ends that say nothing about the point."""
_THROUGH_A_SHELL = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_MARK = "OGAS_SIMULATION"


class Commands:
    def __init__(
        self, chain: Sequence[Sequence[str]], folder: Path, environment: Mapping[str, str]
    ) -> None:
        self._waiting, self._folder = deque(chain), folder
        self._environment = {**os.environ, "PWD": str(folder), **environment}
        self._environment[_MARK] = secrets.token_hex(8)
        self._start()

    @property
    def at_last(self) -> bool:
        return not self._waiting

    def running(self, wait: float = 0) -> bool:
        """Move along the chain, and say whether it goes on. Raise if a command has failed."""
        try:
            code = self._process.wait(wait)
        except subprocess.TimeoutExpired:
            return True
        if code:
            failure = code in FROM_OUTSIDE + _THROUGH_A_SHELL
            detail = f"`{self._name}` {describe_exit(code)}"
            raise SimulationError("lost" if failure else "crashed", detail)
        if self.at_last:
            return False
        self._start()
        return True

    def open_files(self) -> set[str]:
        """What the present command and its descendants are writing to."""
        paths = set()
        with contextlib.suppress(psutil.Error):
            first = psutil.Process(self._process.pid)
            for process in (first, *first.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    paths |= {file.path for file in process.open_files() if file.mode != "r"}
        return paths

    def close(self) -> None:
        sweep(_MARK, self._environment[_MARK])
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        words = self._waiting.popleft()
        self._name = f"{shlex.join(words):.200}"
        try:
            self._process = subprocess.Popen(
                words, cwd=self._folder, env=self._environment, stdin=subprocess.DEVNULL
            )
        except OSError as error:
            fix = "check its path, and cluster.solvers.modules"
            detail = f"`{self._name}` cannot be started: {error.strerror}; {fix}"
            raise SimulationError("crashed", detail) from error
