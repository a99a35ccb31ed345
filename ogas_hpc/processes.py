"""Child processes that end with their parent, and take their descendants with them."""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

import psutil

_PR_SET_PDEATHSIG = 1
_PARENT = "OGAS_PARENT"
_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "HYDI_")


class Child:
    """`python -m module`, in its own session. The module calls `follow_parent` first.

    The kernel ends the child with the *thread* that started it, so start it from a lasting one.
    """

    def __init__(
        self,
        module: str,
        *arguments: object,
        environment: Mapping[str, str] | None = None,
        descriptors: Sequence[int] = (),
    ) -> None:
        # A launcher's variables would make the child's own MPI_Init fail or hang.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_LAUNCHER_PREFIXES)}
        # Slurm signals every descendant. Blocked signals stay blocked across exec.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTERM])
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", module, *map(str, arguments)],
                env={**inherited, **(environment or {}), _PARENT: str(os.getpid())},
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.pid = self._process.pid
        self._looked, self._stopped = time.monotonic(), 0.0

    @property
    def exit_code(self) -> int | None:
        """Negative for a signal, None while the child lives."""
        return self._process.poll()

    def wait(self, seconds: float = 5) -> int:
        """Return the exit code of a child that is ending. One that lingers is killed."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self.kill()
        return self._process.returncode

    def frozen(self, limit: float) -> bool:
        """Whether every look for `limit` seconds has found the child stopped."""
        stopped, looked, self._looked = False, self._looked, time.monotonic()
        with contextlib.suppress(psutil.Error):
            stopped = psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
        # A long gap between looks means that we were suspended too.
        self._stopped = (self._stopped + min(self._looked - looked, 1)) * stopped
        return self._stopped > limit

    def kill(self) -> None:
        """End the child and all that it started."""
        descendants = []
        if self._process.returncode is None:
            with contextlib.suppress(psutil.Error):
                descendants = psutil.Process(self.pid).children(recursive=True)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.wait()


def follow_parent() -> None:
    """In a `Child`: die with the parent, and leave the scheduler's signals to it."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(os.environ[_PARENT]):
        os._exit(1)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: None)  # Unlike SIG_IGN, programs do not inherit this.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR2, signal.SIGTERM])


def lift_limits() -> int:
    """Allow this process all the open files and threads that it may have. Return the former."""
    for limit in (resource.RLIMIT_NPROC, resource.RLIMIT_NOFILE):
        _, most = resource.getrlimit(limit)
        resource.setrlimit(limit, (most, most))
    return most


def describe_exit(code: int) -> str:
    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
