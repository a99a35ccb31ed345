"""A trainer node's buffer: frames come in from senders, and windows go out to ranks."""

import json
import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ogas_hpc.buffer.arena import footprint
from ogas_hpc.buffer.fences import Fences
from ogas_hpc.buffer.holdings import Holdings, Lease, Run
from ogas_hpc.buffer.limits import RECHECK, block_bytes, too_small, watermark
from ogas_hpc.buffer.passage import Passage
from ogas_hpc.buffer.restoring import restore
from ogas_hpc.buffer.saving import Saver
from ogas_hpc.config import Campaign
from ogas_hpc.domain import (
    TRAINING,
    Array,
    Assignment,
    Attempt,
    CampaignError,
    Fill,
    Shape,
    State,
    Trajectory,
)

logger = logging.getLogger(__name__)

_HEADROOM = 1 / 8
"""Draws keep this share of the buffer ready to be reused, so that senders seldom wait."""
_LOOKOUTS, _RECHECK_IN_LINE = 8, 2.0
"""So many senders are woken when there is room. Thousands more may wait in line behind them."""


class Buffer:
    """A thread-safe `transport.sink.Sink`. Held-out attempts only pass, on to `held_out`."""

    def __init__(
        self,
        campaign: Campaign,
        nodes: int,
        seed: int,
        held_out: Callable[[str, Trajectory], None],
    ) -> None:
        self._campaign, self._nodes = campaign, nodes
        self._watermark = -(-watermark(campaign) // nodes)
        self._random = np.random.default_rng(seed)
        self._holdings = Holdings(
            int(campaign.buffer.size),
            campaign.window,
            campaign.buffer.policy,
            self._random,
            len(campaign.fidelity.levels),
        )
        self.descriptor = self._holdings.arena.descriptor
        self.memory = self._holdings.arena.memory
        self.block_bytes = block_bytes(campaign)
        self._lock = threading.Lock()
        self._lookouts = threading.Semaphore(_LOOKOUTS)
        self._changed = threading.Condition(self._lock)
        self._passage = Passage(self._holdings.arena, self._lock, held_out)
        self._saver = Saver(self._holdings, self._lock)
        self._fences = Fences()
        self._open: dict[int, Run] = {}
        self._reserved: dict[int, int] = {}
        """Sizes, by offset."""
        self._waiting: dict[int, int] = {}
        """Bytes that senders wait for, by thread."""
        self._shape: Shape | None = None
        """The shape that ranks ask for, while all runs are known to have it."""
        self._started = False
        self._inputs_ended = False

    def begin(self, assignment: Assignment, shape: Shape, mesh: int = 0) -> bool:
        attempt = assignment.attempt
        run = Run(attempt, np.asarray(assignment.unit, np.float64).tobytes(), tuple(shape), mesh)
        with self._lock:
            if not self._fences.close(attempt):
                return False
            if attempt.purpose != TRAINING:
                self._passage.begin(assignment, shape, mesh)
                return True
            self._remove(attempt)
            self._open[attempt.simulation] = run
            self._holdings.begin(run)
            if run.problem_shape != self._shape:
                self._shape = None
            return True

    def reserve(self, attempt: Attempt, size: int, wanted: Callable[[], bool]) -> int | None:
        size = footprint(size)
        if attempt.purpose != TRAINING:
            return self._passage.reserve(attempt, size, wanted)
        with self._lock:
            offset = self._allocate(attempt, size)
        while offset is None and self._opened(attempt):
            if self._lookouts.acquire(timeout=_RECHECK_IN_LINE):
                try:
                    return self._await_room(attempt, size, wanted)
                finally:
                    self._lookouts.release()
            if not wanted():
                return None
        return offset

    def publish(self, attempt: Attempt, offset: int, frames: int) -> None:
        if attempt.purpose != TRAINING:
            self._passage.publish(attempt, offset, frames)
            return
        with self._lock:
            if run := self._opened(attempt):
                self._holdings.append(run, offset, self._reserved.pop(offset), frames)
            else:
                self._holdings.free(offset, self._reserved.pop(offset))
            self._wake()

    def release(self, offset: int) -> None:
        with self._lock:
            if offset in self._reserved:
                self._holdings.free(offset, self._reserved.pop(offset))
                self._wake()
                return
        self._passage.release(offset)

    def finish(self, attempt: Attempt) -> bool:
        if attempt.purpose != TRAINING:
            return self._passage.finish(attempt)
        with self._lock:
            if not self._opened(attempt):
                return False
            self._holdings.finish(self._open.pop(attempt.simulation))
            self._wake()
            return True

    def drop(self, attempt: Attempt) -> None:
        with self._lock:
            self._fences.close(attempt)
            (self._remove if attempt.purpose == TRAINING else self._passage.remove)(attempt)

    def draw(
        self, count: int, shape: Shape, peek: bool = False, passed_over: int = 0
    ) -> Lease | None:
        """Choose windows, which stay readable until `end`. A peek is uniform and sees nothing."""
        with self._lock:
            self._keep_only(shape)
            keys, policy = self._holdings.keys, self._holdings.policy
            pressed = self._inputs_ended or self._blocked()
            self._started |= pressed or keys.held >= self._watermark
            if not (self._started and keys.held and count):
                return None
            if not (peek or pressed or policy.replays or keys.unseen >= count):
                return None
            return self._holdings.lend(
                policy.uniform(count) if peek else self._choose(count, passed_over)
            )

    def end(self, lease: Lease) -> None:
        with self._lock:
            self._holdings.take_back(lease)
            self._wake()

    def fill(self) -> Fill:
        with self._lock:
            holdings = self._holdings
            return Fill(
                bytes=holdings.used,
                capacity=holdings.capacity,
                windows=holdings.keys.held,
                unseen=holdings.keys.unseen,
                blocked=self._blocked(),
            )

    @property
    def fault(self) -> CampaignError | None:
        """Set while the open attempts' incomplete windows leave no room for another block."""
        with self._lock:
            if self._holdings.queue or self._reserved or not (self._open and self._short_of_room()):
                return None
            return too_small(self._campaign, len(self._open), next(iter(self._open.values())).shape)

    def inputs_ended(self) -> None:
        """No more simulations will come: ignore the watermark, and replay what is held."""
        with self._lock:
            self._inputs_ended = True

    def steps_spent(self) -> None:
        """No more steps will be taken: nothing waits to be seen."""
        with self._lock:
            self._holdings.let_unseen_go()
            self._wake()

    def save(self, folder: Path, name: str, patience: float) -> State:
        """Return a table of what is held now, and write what no shard holds to `folder/name`.

        Wait up to `patience` seconds for the shard; the write goes on afterwards. A failed write
        raises its error here or in the next call. `name` must never have been used.
        """
        with self._lock:
            started, random = self._started, json.dumps(self._random.bit_generator.state)
        return {"started": started, "random": random, **self._saver.save(folder, name, patience)}

    def restore(
        self, folder: Path, tables: Sequence[State], done: Callable[[Attempt], bool], node: int
    ) -> list[int]:
        """Fill a new buffer with this node's share, and return the simulations to run again."""
        with self._lock:
            again = restore(
                self._holdings, folder, tables, done, node, self._nodes, self.block_bytes
            )
            for run in self._holdings.runs.values():
                self._fences.close(run.attempt)
            if self._holdings.keys.held:
                self._started = any(table["started"] for table in tables)
            if len(tables) == self._nodes:
                self._random.bit_generator.state = json.loads(tables[node]["random"])
            return again

    def _allocate(self, attempt: Attempt, size: int) -> int | None:
        if (offset := self._holdings.allocate(size) if self._opened(attempt) else None) is not None:
            self._reserved[offset] = size
        return offset

    def _await_room(self, attempt: Attempt, size: int, wanted: Callable[[], bool]) -> int | None:
        thread = threading.get_ident()
        while True:
            with self._lock:
                self._waiting.pop(thread, None)
                offset = self._allocate(attempt, size)
                if offset is not None or not self._opened(attempt):
                    return offset
                self._waiting[thread] = size
                if self._changed.wait(RECHECK):
                    continue
            if not wanted():
                with self._lock:
                    del self._waiting[thread]
                return None

    def _choose(self, count: int, passed_over: int) -> Array:
        """First what makes room, if that is short; then the policy's choice; then replays."""
        holdings, shelves = self._holdings, self._holdings.shelves
        short = int(holdings.capacity * _HEADROOM) + sum(self._waiting.values()) - holdings.room
        chosen = []
        for choose in (
            partial(holdings.obstacles, short),
            partial(shelves.choose, passed_over=passed_over) if shelves else holdings.policy.choose,
            holdings.policy.uniform,
        ):
            if count and len(keys := choose(count)):
                holdings.see(keys)
                chosen.append(keys)
                count -= len(keys)
        self._wake()
        return np.concatenate(chosen)

    def _opened(self, attempt: Attempt) -> Run | None:
        run = self._open.get(attempt.simulation)
        return run if run and run.attempt.number == attempt.number else None

    def _remove(self, attempt: Attempt) -> None:
        """Remove what this attempt, or an earlier one at its simulation, has sent."""
        run = self._holdings.runs.get(attempt.simulation)
        if run and run.attempt.number <= attempt.number:
            self._open.pop(attempt.simulation, None)
            self._holdings.remove(run)
            self._changed.notify_all()

    def _keep_only(self, shape: Shape) -> None:
        """Solvers that start before the problem's shape is settled may disagree about it."""
        if shape != self._shape:
            self._shape = shape
            for run in [run for run in self._holdings.runs.values() if run.problem_shape != shape]:
                logger.warning("dropped %s: its shape is %s, not %s", run.attempt, run.shape, shape)
                self._remove(run.attempt)

    def _short_of_room(self) -> bool:
        return bool(self._waiting) and min(self._waiting.values()) > self._holdings.room

    def _blocked(self) -> bool:
        return self._short_of_room() and bool(self._holdings.queue)

    def _wake(self) -> None:
        if self._waiting and not self._short_of_room():
            self._changed.notify_all()
