from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ogas_hpc.coordinator.ledger import Ledger, Reopen, Retry, Start
from ogas_hpc.domain import (
    TRAINING,
    Assignment,
    Attempt,
    Proposal,
    SimulationRecord,
    State,
    decoder,
    encode,
)
from ogas_hpc.domain.messages import Drop, Failed, Finished, Lost

REPORTS = {
    "finished": lambda attempt: Finished(attempt, frames=3, seconds=1.0),
    "diverged": lambda attempt: Failed(attempt, "diverged", "NaN"),
    "lost": lambda attempt: Lost(attempt, "gone"),
    "preempted": lambda attempt: Lost(attempt, "gone", "scheduler"),
}


def start(ledger):
    return Start(Proposal(np.array([ledger.next_id / 100]), "uniform"), step=0)


class World:
    """All that the ledger's actions have done: the attempts made, the log, and the buffer."""

    def __init__(self, budget, max_attempts):
        self.arguments = TRAINING, budget, max_attempts
        self.ledger = Ledger(*self.arguments)
        self.attempts, self.log, self.buffer = [], {}, set()

    def apply(self, event):
        for action in self.ledger.apply(event):
            match action:
                case Assignment(attempt, unit):
                    assert attempt not in self.attempts
                    assert unit[0] == attempt.simulation / 100, "a retry keeps its point"
                    self.attempts.append(attempt)
                    self.buffer.add(attempt)
                case Drop(attempt):
                    self.buffer.remove(attempt)
                case SimulationRecord():
                    earlier = self.log.get(action.id)
                    assert not earlier or earlier.state == "running" or isinstance(event, Reopen)
                    self.log[action.id] = action
        self.check()

    def restart(self):
        state = decoder(State).decode(encode(self.ledger.state()))
        self.ledger = Ledger(*self.arguments)
        self.ledger.restore(state)
        self.buffer = {
            each for each in self.buffer if each.simulation not in self.ledger.unfinished
        }

    def lose_frames(self, simulation):
        if (record := self.log.get(simulation)) and record.state == "done":
            self.buffer = {each for each in self.buffer if each.simulation != simulation}
            self.apply(Reopen(record))

    def check(self):
        ledger, states = self.ledger, Counter(record.state for record in self.log.values())
        assert (ledger.done, ledger.failed) == (states["done"], states["failed"])
        assert ledger.running + ledger.waiting == states["running"]
        assert len(self.log) == ledger.next_id <= ledger.budget
        stored = [attempt.simulation for attempt in self.buffer]
        assert len(stored) == len(set(stored)) == ledger.done + ledger.running
        assert all(self.log[simulation].state != "failed" for simulation in stored)


MOVES = st.sampled_from(["start", "start", "retry", "retry", "restart", "unsaved", *REPORTS])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(1, 8), st.integers(1, 3), st.lists(st.tuples(MOVES, st.integers(0, 30))))
def test_any_order_of_late_repeated_and_lost_events_ends_on_budget(budget, max_attempts, moves):
    world = World(budget, max_attempts)
    for move, which in moves:
        if move in REPORTS and world.attempts:
            world.apply(REPORTS[move](world.attempts[-1 - which % len(world.attempts)]))
        elif move == "restart":
            world.restart()
        elif move == "unsaved":
            world.lose_frames(which % budget)
        else:
            world.apply(Retry() if move == "retry" else start(world.ledger))
    world.restart()  # Settles the attempts whose reports never came.
    while not world.ledger.complete:
        world.apply(Retry() if world.ledger.waiting else start(world.ledger))
        world.apply(REPORTS["finished"](world.attempts[-1]))
    assert world.ledger.done + world.ledger.failed == budget
    assert world.ledger.apply(start(world.ledger)) == world.ledger.apply(Retry()) == []


def test_retries_are_bounded_but_preemptions_do_not_count():
    world = World(budget=1, max_attempts=2)
    world.apply(start(world.ledger))
    for report in ["preempted"] * 5 + ["lost", "lost"]:
        assert not world.ledger.complete
        world.apply(REPORTS[report](world.attempts[-1]))
        world.apply(Retry())
    assert (world.log[0].state, world.log[0].failure, world.log[0].attempts) == (
        "failed",
        "lost",
        7,
    )


def test_divergence_is_final():
    world = World(budget=1, max_attempts=5)
    world.apply(start(world.ledger))
    world.apply(REPORTS["diverged"](world.attempts[0]))
    assert world.ledger.apply(Retry()) == []
    assert (world.ledger.failed, world.buffer) == (1, set())


def test_a_report_about_another_set_is_ignored():
    ledger = Ledger(TRAINING, 1, 1)
    ledger.apply(start(ledger))
    assert ledger.apply(REPORTS["finished"](Attempt("validation", 0, 1))) == []


def test_simulations_already_on_disk_are_passed_over():
    ledger = Ledger("validation", 5, 1, done={0, 2, 9}, failed={3})
    started = [ledger.apply(start(ledger)) for _ in range(3)]
    assert [actions[0].attempt.simulation for actions in started if actions] == [1, 4]
    assert (ledger.done, ledger.failed) == (2, 1)


def test_the_state_does_not_grow_with_the_campaign():
    ledger = Ledger(TRAINING, 5000, 1)
    while not ledger.complete:
        ledger.apply(REPORTS["finished"](ledger.apply(start(ledger))[0].attempt))
    assert len(encode(ledger.state())) < 100
