"""Costs are counted, in lines run and objects kept, and never timed."""

import gc
import resource
import sys
import threading
from collections import deque

import pytest

from benchmarks.scale import campaign_of
from ogas_hpc import solvers
from ogas_hpc.buffer import Buffer
from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.agenda import Agenda
from ogas_hpc.coordinator.crew import Crew
from ogas_hpc.coordinator.dispatch import Dispatcher
from ogas_hpc.coordinator.sampler_link import SamplerLink
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.domain import Address, Assignment, encode
from ogas_hpc.domain.messages import Finished, Progress
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.journal import Journal
from tests.buffer.helpers import FRAME, SHAPE, attempt, campaign, unit
from tests.tools.waiting import until


class Worker:
    def __init__(self, orders):
        self.orders = orders

    def send(self, order):
        self.orders.append((self, order))


class Rig:
    """A dispatcher and a full buffer, whose workers finish one at a time."""

    def __init__(self, folder, workers):
        settings = Campaign.model_validate(
            {
                "problem": {"solver": "kdv1d"},
                "budget": {"simulations": 10**6, "steps": 10**6},
                "sampler": {"method": "uniform"},
                "validation": {"simulations": 0},
                "calibration": {"simulations": 0},
                "buffer": {"size": 50 * 2 * FRAME, "watermark": 1},
                "cluster": {"solvers": {"workers": workers}},
            }
        )
        directory = CampaignDirectory.create(folder, settings, folder / "campaign.toml")
        problem, self.orders = solvers.describe(settings), deque()
        steering = Steering(settings, problem, SamplerLink(settings.cluster, None, None))
        self.agenda, self.crew = Agenda(directory, problem, steering, None, 0), Crew(settings, 0)
        self.crew.addresses[0] = Address(("localhost",), 1)
        self.dispatcher = Dispatcher(settings, Journal(shape=SHAPE), self.agenda, self.crew)
        self.buffer = Buffer(settings, 1, 0, None)
        for _ in range(workers):
            self.dispatcher.join(Worker(self.orders))
        self.dispatcher.hand_out(0)

    def simulate(self, count):
        for _ in range(count):
            worker, order = self.orders.popleft()
            [assignment] = order.assignments
            of = assignment.attempt
            self.buffer.begin(assignment, SHAPE)
            self.buffer.publish(of, self.buffer.reserve(of, 2 * FRAME, lambda: False), 2)
            self.buffer.finish(of)
            if lease := self.buffer.draw(4, SHAPE):
                self.buffer.end(lease)
            self.dispatcher.settle(worker, Finished(of, 2, 1.0), 0)
            self.crew.progress = Progress(self.agenda.training.done, None, False)
            self.dispatcher.hand_out(0)

    def lines_for(self, count):
        lines, usual = 0, sys.gettrace()

        def trace(*_):
            nonlocal lines
            lines += 1
            return trace

        sys.settrace(trace)
        try:
            self.simulate(count)
        finally:
            sys.settrace(usual)
        return lines

    def costs(self):
        lines = self.lines_for(128)
        gc.collect()
        return lines, len(encode(self.agenda.state())), sys.getallocatedblocks()


def test_work_memory_and_saved_state_do_not_grow_with_age(tmp_path):
    rig = Rig(tmp_path, workers=10)
    rig.simulate(300)
    lines, state, objects = rig.costs()
    rig.simulate(3000)
    old_lines, old_state, old_objects = rig.costs()
    assert old_lines < 1.1 * lines
    assert old_state < 1.1 * state
    assert old_objects - objects < 1000


def test_the_work_for_a_simulation_does_not_grow_with_the_workers(tmp_path):
    few, many = Rig(tmp_path / "few", 10), Rig(tmp_path / "many", 2000)
    assert many.lines_for(128) < 1.1 * few.lines_for(128)


def test_a_full_buffer_heeds_a_few_of_a_crowd_at_a_time_and_serves_them_all():
    buffer, asked, served = Buffer(campaign(4 * FRAME, window=1), 1, 0, None), set(), []

    def send(simulation):
        of = attempt(simulation)
        buffer.begin(Assignment(of, unit(simulation)), SHAPE)
        buffer.publish(of, buffer.reserve(of, FRAME, lambda: not asked.add(simulation)), 1)
        served.append(buffer.finish(of))

    def train():
        if lease := buffer.draw(4, SHAPE):
            buffer.end(lease)
        return len(served) == 100

    for simulation in range(100):
        threading.Thread(target=send, args=[simulation], daemon=True).start()
    until(lambda: len(asked) == 96 and buffer.fill().blocked)
    assert len(buffer._waiting) <= 8
    until(train, pause=0.001)
    assert all(served)


@pytest.mark.slow
def test_a_crowd_beyond_the_soft_limit_on_open_files_is_served(tmp_path):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with campaign_of(tmp_path, workers=200, simulations=1000, checkpoints=1) as crowded:
        submit_under(crowded, f"--nofile=128:{hard}")
        status = crowded.assert_finished()
    assert status["simulations"]["done"] == 1000
    assert crowded.directory.journal().incarnation == 1


@pytest.mark.slow
def test_a_hard_limit_that_is_too_low_is_named_at_once(tmp_path):
    with campaign_of(tmp_path, workers=200, simulations=1000, checkpoints=1) as crowded:
        submit_under(crowded, "--nofile=256:256")
        status = crowded.wait()
    assert status["state"] == "failed"
    assert "200 workers take 528 open files" in status["reason"]
    assert "(ulimit -Hn) is 256" in status["reason"]


def submit_under(crowded, limit):
    submit = f"{sys.prefix}/bin/ogas-submit"
    crowded.command("prlimit", limit, submit, crowded.file, "--dir", crowded.path)
