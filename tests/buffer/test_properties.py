"""Any order of sends, draws, drops and saves, against a plain model of what must be held."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ogas_hpc.buffer import Buffer
from ogas_hpc.buffer import buffer as buffer_module
from ogas_hpc.domain import Assignment
from tests.buffer.helpers import attempt, campaign, frames, identify, unit

OPEN, LARGEST_BLOCK, SIMULATIONS = 3, 3, 8
picks = st.integers(0, 100)


class Machine(RuleBasedStateMachine):
    @initialize(
        policy=st.sampled_from(["reservoir", "fifo", "firo"]),
        window=st.integers(1, 4),
        shape=st.sampled_from([(1, 1024), (3, 341)]),
        extra=st.integers(0, 6),
    )
    def start(self, policy, window, shape, extra):
        self.policy, self.window, self.shape = policy, window, shape
        self.capacity = 4096 * (OPEN * (window - 1) + (OPEN + 1) * LARGEST_BLOCK + extra)
        self.campaign = campaign(self.capacity, window, policy=policy)
        self.buffer = Buffer(self.campaign, 1, 0, print)
        self.sent, self.open, self.fenced, self.leases = {}, [], [], []
        self.made, self.unseen = set(), set()
        self.numbers = [0] * SIMULATIONS
        self.folder = tempfile.TemporaryDirectory()

    def forget(self, simulation):
        self.fenced += [of for of in self.sent if of.simulation == simulation]
        self.sent = {of: count for of, count in self.sent.items() if of.simulation != simulation}
        self.open = [of for of in self.open if of in self.sent]
        self.made = {name for name in self.made if name[0] in self.sent}
        self.unseen &= self.made

    def make(self, of, starts):
        new = {(of, start) for start in starts} - self.made
        self.made |= new
        self.unseen |= new

    def read(self, lease):
        rows = np.frombuffer(lease.rows, np.int64).reshape(-1, self.window + 3)[:, :-1]
        count = np.prod(self.shape)
        windows = [
            [np.frombuffer(self.buffer.memory, np.float32, count, at) for at in row[2:]]
            for row in rows
        ]
        windows = np.reshape(windows, (len(rows), self.window, *self.shape))
        return identify(windows, rows[:, 1], rows[:, 0], np.frombuffer(lease.units).reshape(-1, 2))

    @precondition(lambda self: len(self.open) < OPEN)
    @rule(simulation=st.integers(0, SIMULATIONS - 1))
    def begin(self, simulation):
        self.numbers[simulation] += 1
        of = attempt(simulation, self.numbers[simulation])
        assert self.buffer.begin(Assignment(of, unit(simulation)), self.shape)
        self.forget(simulation)
        self.sent[of] = 0
        self.open.append(of)

    @precondition(lambda self: self.open)
    @rule(pick=picks, blocks=st.lists(st.integers(1, LARGEST_BLOCK), min_size=1, max_size=12))
    def send(self, pick, blocks):
        of = self.open[pick % len(self.open)]
        for count in blocks:
            data = frames(of, self.sent[of], count, self.shape).tobytes()
            offset = self.buffer.reserve(of, len(data), self.make_room)
            self.buffer.memory[offset : offset + len(data)] = data
            self.buffer.publish(of, offset, count)
            self.sent[of] += count
            self.make(of, range(self.sent[of] - self.window + 1))
            self.nothing_unseen_is_lost_and_the_capacity_holds()

    def make_room(self):
        """What ranks do while a sender waits. Each call must get nearer to room."""
        assert self.buffer.fault is None
        if self.buffer.fill().blocked:
            before = len(self.unseen)
            self.draw(2)
            assert len(self.unseen) < before
        else:
            assert self.leases
            self.end(0)
        return True

    @precondition(lambda self: self.open)
    @rule(pick=picks)
    def finish(self, pick):
        of = self.open.pop(pick % len(self.open))
        assert self.buffer.finish(of)
        if self.sent[of] >= 2:
            self.make(of, [0])

    @precondition(lambda self: self.sent)
    @rule(pick=picks)
    def drop(self, pick):
        of = list(self.sent)[pick % len(self.sent)]
        self.buffer.drop(of)
        self.forget(of.simulation)

    @precondition(lambda self: self.fenced)
    @rule(pick=picks)
    def come_back(self, pick):
        of = self.fenced[pick % len(self.fenced)]
        assert not self.buffer.begin(Assignment(of, unit(0)), self.shape)
        assert self.buffer.reserve(of, 4096, lambda: True) is None
        assert not self.buffer.finish(of)
        self.buffer.drop(of)

    @rule(count=st.integers(1, 6))
    def draw(self, count):
        fill = self.buffer.fill()
        once = self.policy != "reservoir" and not fill.blocked
        lease = self.buffer.draw(count, self.shape)
        assert bool(lease) == (len(self.unseen) >= count if once else fill.windows > 0)
        if lease:
            names = self.read(lease)
            assert len(names) == count
            assert set(names) <= self.made
            assert not once or len(self.unseen & set(names)) == count
            self.unseen -= set(names)
            self.leases.append((lease, names))

    @precondition(lambda self: self.leases)
    @rule(pick=picks)
    def end(self, pick):
        lease, names = self.leases.pop(pick % len(self.leases))
        assert self.read(lease) == names
        self.buffer.end(lease)

    @precondition(lambda self: len(self.sent) > len(self.open) and not self.leases)
    @rule()
    def restart(self):
        folder = Path(self.folder.name)
        table = self.buffer.save(folder, str(len(list(folder.iterdir()))), 300)
        self.buffer = Buffer(self.campaign, 1, 0, print)
        assert self.buffer.restore(folder, [table], lambda _: True, 0) == []
        for of in list(self.open):
            self.forget(of.simulation)
        self.fenced = []

    @invariant()
    def nothing_unseen_is_lost_and_the_capacity_holds(self):
        fill = self.buffer.fill()
        assert fill.unseen == len(self.unseen) <= fill.windows <= len(self.made)
        assert 0 <= fill.bytes <= self.capacity
        assert not fill.blocked

    def teardown(self):
        if hasattr(self, "buffer"):
            self.folder.cleanup()
            while self.leases:
                self.end(0)
            for of in self.sent:
                self.buffer.drop(of)
            assert (self.buffer.fill().bytes, self.buffer.fill().windows) == (0, 0)


@pytest.mark.parametrize("examples", [25, pytest.param(300, marks=pytest.mark.slow)])
def test_no_order_of_events_loses_repeats_or_garbles_a_frame_or_deadlocks(monkeypatch, examples):
    monkeypatch.setattr(buffer_module, "RECHECK", 0)
    seeded = settings(
        max_examples=examples,
        stateful_step_count=40,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=seeded)
