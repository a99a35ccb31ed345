"""A worker passes orders to its solver's process, and says what became of them."""

import contextlib
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Mapping, Set

from ogas_hpc.client.pipe import Pipe
from ogas_hpc.client.workplace import Workplace
from ogas_hpc.domain import Attempt
from ogas_hpc.domain.messages import (
    Failed,
    Fault,
    FrameShape,
    Lost,
    Order,
    Outcome,
    Quit,
    Report,
)
from ogas_hpc.processes import Child, describe_exit
from ogas_hpc.solvers.commands import FROM_OUTSIDE
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import Link

log = logging.getLogger(__name__)

_LOOK = 0.25
_SIGNAL_LAG = 0.3


class SolverUnusable(Exception):
    pass


class Worker:
    """Use it from one lasting thread, since the solver's process ends with that thread."""

    def __init__(
        self, directory: CampaignDirectory, cores: Set[int], environment: Mapping[str, str]
    ) -> None:
        self._directory, self._place = directory, Workplace(directory)
        self._environment = {**environment, **self._place.environment}
        self._heartbeat = directory.campaign.cluster.heartbeat
        os.sched_setaffinity(0, cores)  # Of this thread, and so of what it starts.
        self._start_solver()

    def serve(self, link: Link, leaving: Callable[[], bool]) -> None:
        """Return when told to quit, or when `leaving`. Raise `LinkClosed` if the trainer goes."""
        while not leaving():
            match link.receive(_LOOK):
                case Quit():
                    return
                case Order() as order:
                    self._carry_out(order, link, leaving)

    def close(self) -> None:
        self._stop_solver()
        self._place.close()

    def _stop_solver(self) -> None:
        self._solver.kill()
        self._pipe.close()
        self._place.sweep()

    def _start_solver(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._solver = Child(
                "ogas_hpc.client.simulator",
                self._directory.path,
                theirs.fileno(),
                self._place.path,
                environment=self._environment,
                descriptors=[theirs.fileno()],
            )
        self._pipe = Pipe(ours.detach(), Report)

    def _carry_out(self, order: Order, link: Link, leaving: Callable[[], bool]) -> None:
        attempts = {assignment.attempt for assignment in order.assignments}
        with contextlib.suppress(ConnectionError):  # Its last words may still be in the pipe.
            self._pipe.send(order)
        try:
            while attempts and not leaving():
                match report := self._hear(link):
                    case Fault(cause):
                        raise SolverUnusable(cause)
                    case FrameShape():
                        link.send(report)
                        with contextlib.suppress(ConnectionError):
                            self._pipe.send(link.receive(None))
                    case int():
                        self._stop_solver()
                        for attempt in attempts:
                            self._tell(link, _verdict(attempt, report, order), leaving)
                        return
                    case _ if report:
                        attempts.remove(report.attempt)
                        self._tell(link, report, leaving)
        finally:
            if attempts:
                self._stop_solver()
            self._place.clear()
            if attempts and not leaving():
                self._start_solver()

    def _tell(self, link: Link, outcome: Outcome, leaving: Callable[[], bool]) -> None:
        if isinstance(outcome, Lost) or getattr(outcome, "failure", None) == "crashed":
            time.sleep(_SIGNAL_LAG)  # The scheduler may end a solver's programs before it tells us.
            if leaving():
                return
        if isinstance(outcome, Failed):
            outcome = self._place.documented(outcome)
        link.send(outcome)

    def _hear(self, link: Link) -> Fault | FrameShape | Outcome | int | None:
        """Return the solver's next report or, once it is dead, its exit code."""
        if link.closed:
            link.receive(0)
        self._place.echo()
        try:
            report: Fault | FrameShape | Outcome | None = self._pipe.receive(_LOOK)
        except (EOFError, OSError):
            return self._solver.wait()
        if not report and self._solver.frozen(self._heartbeat):
            log.warning("the solver's process is frozen")
            self._solver.kill()
        return report or self._solver.exit_code


def _verdict(attempt: Attempt, code: int, order: Order) -> Outcome:
    if code == -signal.SIGALRM:
        return Failed(attempt, "timeout", f"no frame came for {order.timeout or 0:g} s")
    detail = f"the solver {describe_exit(code)}"
    return Lost(attempt, detail) if code in FROM_OUTSIDE else Failed(attempt, "crashed", detail)
