"""The process in which a solver runs. If the solver crashes or hangs, only this one ends."""

import contextlib
import faulthandler
import os
import signal
import sys
import time
import traceback
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ogas_hpc import solvers
from ogas_hpc.client.outlet import Outlet
from ogas_hpc.client.pipe import Pipe
from ogas_hpc.client.workplace import OUTPUT
from ogas_hpc.domain import Assignment, MeshKind, Shape
from ogas_hpc.domain.frame import Frame
from ogas_hpc.domain.messages import (
    Command,
    Failed,
    Fault,
    Finished,
    FrameShape,
    Lost,
    Order,
    Outcome,
)
from ogas_hpc.processes import follow_parent
from ogas_hpc.schedulers import current_pool
from ogas_hpc.solvers import SimulationError
from ogas_hpc.solvers.errors import malformed
from ogas_hpc.solvers.frames import in_order, values_of
from ogas_hpc.solvers.levels import Levels
from ogas_hpc.solvers.meshes import require_alike, shape_and_kind
from ogas_hpc.solvers.replay import Replay
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import Fenced, FrameSender, TransportError

_DETAIL_LENGTH = 2000


@dataclass
class _Run:
    assignment: Assignment
    outlet: Outlet | None = None
    frames: int = 0
    last: Frame | None = None
    start_time: float | None = None
    end_time: float | None = None
    outcome: Outcome | None = None


class Simulator:
    def __init__(self, directory: CampaignDirectory, pipe: Pipe, scratch: Path) -> None:
        self._directory, self._pipe = directory, pipe
        campaign = directory.campaign
        self._problem = solvers.describe(campaign)
        self._levels = Levels(campaign, self._problem, scratch, current_pool())
        self._replay = Replay(directory, self._problem.space)
        self._sender: FrameSender | None = None
        self._route: object = None
        self._shape: Shape | None = None
        self._mesh: MeshKind | None = None
        self._fields: tuple[str, ...] = ()
        self._seconds = 0.0

    def run(self, order: Order) -> None:
        runs = [_Run(assignment) for assignment in order.assignments]
        if order.shape != self._shape:  # A mesh's kind is not in the order, so it is asked for.
            on_grid = order.shape and len(order.shape) > 1
            self._shape, self._mesh, self._fields = order.shape if on_grid else None, None, ()
        self._seconds = 0.0
        try:
            self._connect(order)
            with self._judging(*runs), contextlib.closing(self._solve(order)) as steps:
                for frames in steps:
                    for run, frame in zip(runs, frames, strict=True):
                        with self._judging(run):
                            self._take(run, frame)
                    if all(run.outcome for run in runs):
                        break
            for run in runs:
                with self._judging(run):
                    self._finish(run)
        except TransportError as error:
            self._disconnect()
            for run in runs:
                run.outlet = None
                self._end(run, Lost(run.assignment.attempt, str(error), "transport"))
        for run in runs:  # Only now, when the solver and all that it started have stopped.
            self._pipe.send(run.outcome)

    def _solve(self, order: Order) -> Generator[Sequence[Frame], None, None]:
        points = [self._problem.space.point(each.unit) for each in order.assignments]
        if not (steps := self._replay.steps(order.assignments[0])):
            solve = self._levels.solver(order.assignments[0], order.shape)
            with self._clocked(order):
                steps = solve(points)
        try:
            while True:
                with self._clocked(order):
                    frames = next(steps, None)
                if frames is None:
                    return
                yield frames
        finally:
            with self._clocked(order):
                steps.close()

    @contextlib.contextmanager
    def _clocked(self, order: Order) -> Iterator[None]:
        """Around the solver's own code, and nothing else."""
        began = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, order.timeout or 0)  # Its signal is fatal.
        try:
            yield
        except SimulationError:
            raise
        except (Exception, SystemExit) as error:
            raise SimulationError("crashed", _last_words()) from error
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self._seconds += (time.monotonic() - began) / len(order.assignments)

    @contextlib.contextmanager
    def _judging(self, *runs: _Run) -> Iterator[None]:
        """End these simulations of a batch, and let the others go on."""
        try:
            yield
        except SimulationError as error:
            for run in runs:
                attempt, detail = run.assignment.attempt, error.detail
                lost = error.failure == "lost"
                self._end(
                    run, Lost(attempt, detail) if lost else Failed(attempt, error.failure, detail)
                )
        except Fenced:
            for run in runs:
                self._end(run, Lost(run.assignment.attempt, "the buffer refused it"))

    def _take(self, run: _Run, frame: Frame) -> None:
        if run.outcome:
            return
        shape, mesh = shape_and_kind(frame)
        if not self._shape or (frame.fields and not self._fields):
            values_of(frame, self._shape, run.frames)
            self._pipe.send(FrameShape(shape, tuple(frame.fields), dict(frame.units), mesh))
            agreed = self._pipe.receive()
            self._shape, self._mesh, self._fields = agreed.shape, agreed.mesh, agreed.fields
        require_alike(mesh, self._mesh, run.frames)
        values = values_of(frame, self._shape, run.frames)
        if frame.fields:
            values = in_order(frame, self._fields)
        run.start_time, run.end_time = run.start_time if run.frames else frame.time, frame.time
        run.frames += 1
        assert self._sender
        run.outlet = run.outlet or Outlet(self._sender, run.assignment, self._directory.campaign)
        if self._problem.kind == "steady":
            run.last = replace(frame, values=values.copy())
        else:
            run.outlet.send(frame, values)

    def _finish(self, run: _Run) -> None:
        if run.outcome:
            return
        if run.outlet and run.last:
            run.outlet.send(run.last, run.last.values)
        elif run.frames < 2:
            fix = 'yield the state at 2 times or more, or set problem.kind = "steady"'
            raise malformed(f"the solver yielded {run.frames} frames", fix)
        assert run.outlet
        run.outlet.finish()
        run.outlet = None
        times = run.start_time, run.end_time
        self._end(run, Finished(run.assignment.attempt, run.frames, self._seconds, *times))

    def _end(self, run: _Run, outcome: Outcome) -> None:
        if not run.outcome:
            run.outcome = outcome
            if run.outlet:
                with contextlib.suppress(TransportError):
                    run.outlet.abort()

    def _connect(self, order: Order) -> None:
        route = (order.address, order.incarnation, order.transport)
        if route != self._route:
            self._disconnect()
            credentials = self._directory.credentials(order.incarnation)
            cluster = self._directory.campaign.cluster
            self._sender = FrameSender(order.address, credentials, order.transport, cluster)
            self._route = route

    def _disconnect(self) -> None:
        if self._sender:
            self._sender.close()
        self._sender = self._route = None


def _last_words() -> str:
    return traceback.format_exc(limit=-6).strip()[-_DETAIL_LENGTH:]


def main(directory: str, descriptor: str, scratch: str) -> None:
    follow_parent()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A solver may fork, and end its forks with it.
    with Path(scratch, OUTPUT).open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGALRM, all_threads=False, chain=True)  # Shows where it hung.
    pipe = Pipe(int(descriptor), Command)
    try:
        simulator = Simulator(CampaignDirectory(directory), pipe, Path(scratch))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        pipe.send(Fault(f"the solver cannot be loaded: {type(error).__name__}: {error}"))
        return
    with contextlib.suppress(EOFError):
        while True:
            simulator.run(pipe.receive())


if __name__ == "__main__":
    main(*sys.argv[1:])
