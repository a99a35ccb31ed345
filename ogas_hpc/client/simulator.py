"""The process in which a solver runs. If the solver crashes or hangs, only this one ends."""

import contextlib
import faulthandler
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from ogas_hpc import pdes
from ogas_hpc.client.frames import BadFrame, checked
from ogas_hpc.client.pipe import Pipe
from ogas_hpc.domain import TRAINING, Array, Assignment, Shape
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
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import Fenced, FrameSender, Stream, TransportError

_DETAIL_LENGTH = 2000


@dataclass
class _Run:
    assignment: Assignment
    stream: Stream | None = None
    frames: int = 0
    last: Array | None = None
    ended: bool = False


class Simulator:
    def __init__(self, directory: CampaignDirectory, pipe: Pipe) -> None:
        self._directory, self._pipe = directory, pipe
        campaign = directory.campaign
        self._problem = pdes.describe(campaign)
        device = "cuda" if campaign.cluster.solvers.gpus else "cpu"
        self._solver = cache(partial(pdes.load_solver, campaign, device=device))
        self._solver(held_out=False)
        self._sender: FrameSender | None = None
        self._route: object = None
        self._shape: Shape | None = None
        self._seconds = 0.0

    def run(self, order: Order) -> None:
        runs = [_Run(assignment) for assignment in order.assignments]
        self._shape, self._seconds = order.shape, 0.0
        try:
            self._connect(order)
            for frames in self._solve(order):
                for run, frame in zip(runs, frames, strict=True):
                    with self._judging(run):
                        self._take(run, frame)
                if all(run.ended for run in runs):
                    return
            for run in runs:
                with self._judging(run):
                    self._finish(run)
        except BadFrame as error:
            for run in runs:
                self._end(run, Failed(run.assignment.attempt, error.failure, error.detail))
        except TransportError as error:
            self._disconnect()
            for run in runs:
                run.stream = None
                self._end(run, Lost(run.assignment.attempt, str(error), "transport"))

    def _solve(self, order: Order) -> Iterator[Sequence[Any]]:
        """Run the solver's own code, and nothing else, under the clock."""
        points = [self._problem.space.point(each.unit) for each in order.assignments]
        solve = self._solver(held_out=order.assignments[0].attempt.purpose != TRAINING)
        steps = None
        while True:
            began = time.monotonic()
            signal.setitimer(signal.ITIMER_REAL, order.timeout or 0)  # Its signal is fatal.
            try:
                steps = steps or iter(solve(points))
                frames = next(steps, None)
            except (Exception, SystemExit) as error:
                traceback.print_exc()
                raise BadFrame("crashed", _last_words()) from error
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
                self._seconds += (time.monotonic() - began) / len(points)
            if frames is None:
                return
            yield frames

    @contextlib.contextmanager
    def _judging(self, run: _Run) -> Iterator[None]:
        """End one simulation of a batch, and let the others go on."""
        try:
            yield
        except BadFrame as error:
            self._end(run, Failed(run.assignment.attempt, error.failure, error.detail))
        except Fenced:
            self._end(run, Lost(run.assignment.attempt, "the buffer refused it"))

    def _take(self, run: _Run, yielded: Any) -> None:
        if run.ended:
            return
        frame = checked(yielded, self._shape, run.frames)
        if not self._shape:
            self._pipe.send(FrameShape(frame.shape))
            self._shape = self._pipe.receive().shape
            frame = checked(frame, self._shape, run.frames)
        run.frames += 1
        if self._problem.kind == "steady":
            run.last = frame.copy()
        else:
            self._send(run, frame)

    def _send(self, run: _Run, frame: Array) -> None:
        assert self._sender
        run.stream = run.stream or self._sender.open(run.assignment, frame.shape)
        run.stream.send(frame)

    def _finish(self, run: _Run) -> None:
        if run.ended:
            return
        if run.last is not None:
            self._send(run, run.last)
        elif run.frames < 2:
            fix = 'yield the state at 2 times or more, or set problem.kind = "steady"'
            raise BadFrame("shape", f"the solver yielded {run.frames} frames; {fix}")
        assert run.stream
        run.stream.finish()
        run.stream = None
        self._end(run, Finished(run.assignment.attempt, run.frames, self._seconds))

    def _end(self, run: _Run, outcome: Outcome) -> None:
        if not run.ended:
            run.ended = True
            if run.stream:
                with contextlib.suppress(TransportError):
                    run.stream.abort()
            self._pipe.send(outcome)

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
    return traceback.format_exc(limit=-3).strip()[-_DETAIL_LENGTH:]


def main(directory: str, descriptor: str) -> None:
    follow_parent()
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, chain=True)  # The log shows where a solver hung.
    pipe = Pipe(int(descriptor), Command)
    try:
        simulator = Simulator(CampaignDirectory(directory), pipe)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        pipe.send(Fault(f"the solver cannot be loaded: {type(error).__name__}: {error}"))
        return
    with contextlib.suppress(EOFError):
        while True:
            simulator.run(pipe.receive())


if __name__ == "__main__":
    main(*sys.argv[1:])
