import heapq

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ogas_hpc.coordinator.auto_mix import AutoMix
from ogas_hpc.coordinator.ledger import Ledger, Start
from ogas_hpc.coordinator.mix import Mix
from ogas_hpc.coordinator.quota import MixedQuota
from ogas_hpc.domain import TRAINING, Proposal, Scores, SimulationRecord
from ogas_hpc.domain.levels import placed
from ogas_hpc.domain.messages import Failed, Finished
from ogas_hpc.store.lists import Listed
from tests.fidelity.levels import campaign_of


class Play:
    """A campaign on a made-up clock, whose trainer is as quick as the pace allows."""

    def __init__(self, costs, workers=2, fails=lambda simulation: False, **tables):
        self.campaign, self.problem = campaign_of(
            cluster={"solvers": {"workers": workers}}, **tables
        )
        self.ledger, self.records, self.step, self.arrivals = Ledger(TRAINING, 1, 1), [], 0, {}
        mix = Mix(self.campaign, self.problem)
        self.quota = MixedQuota(self.campaign, self.ledger, None, 0, self.problem, Listed(), mix)
        running, now = [], 0
        while not self.ledger.complete:
            self.step = max(self.step, self.quota.step_limit)
            level = self.quota.next_level([0, 1], self.step, starving=False)
            if level is not None and len(running) < workers:
                unit = placed(self.problem, np.zeros(2), level)
                attempt = self._apply(Start(Proposal(unit, "uniform"), self.step))[0].attempt
                heapq.heappush(running, (now + costs[level], attempt.simulation, level, attempt))
                continue
            now, simulation, level, attempt = heapq.heappop(running)  # Empty in a deadlock.
            self.arrivals[level] = self.step
            failure = Failed(attempt, "diverged", "")
            self._apply(failure if fails(simulation) else Finished(attempt, 1, costs[level]))
        assert not running and self.quota.step_limit == self.campaign.budget.steps
        self.counts = [level.budget for level in self.quota.spending.values()]
        self.seconds = [level.seconds for level in self.quota.spending.values()]

    def _apply(self, event):
        actions = self.ledger.apply(event)
        for record in actions:
            if isinstance(record, SimulationRecord):
                self.records.append(record)
                self.quota.note(record)
        return actions


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 60), st.integers(0, 9), st.integers(1, 9), st.integers(1, 5), st.data())
def test_a_budget_of_simulations_is_spent_exactly_whatever_fails(total, one, two, workers, data):
    failing = data.draw(st.sets(st.integers(0, 60), max_size=8))
    method = data.draw(st.sampled_from(["flag", "pretrain"]))
    fidelity = {"mix": [one, two], "method": method}
    play = Play(
        [1, 30], workers, failing.__contains__, budget={"simulations": total}, fidelity=fidelity
    )
    assert sum(play.counts) == play.ledger.ended == total
    assert failing or abs(play.counts[1] - total * two / (one + two)) <= 1


@pytest.mark.parametrize("workers", [1, 50])
def test_solver_time_is_divided_by_measured_costs_and_is_not_overspent(workers):
    play = Play([1, 70], workers, budget={"solver_time": 1000}, fidelity={"mix": [0.25, 0.75]})
    assert play.counts == [300, 10] and sum(play.seconds) == 1000


def test_a_level_pays_for_its_cores_and_its_failures():
    fidelity = {"levels": {"fine": {"resources": {"cpus": 10}}}}
    play = Play([2, 5], 1, lambda n: n % 3 == 2, budget={"solver_time": 400}, fidelity=fidelity)
    assert play.counts == [100, 4] and play.seconds == [200, 200]


def test_accurate_runs_are_all_in_by_half_of_the_steps():
    play = Play([1, 500], budget={"simulations": 220, "steps": 1000})
    assert play.counts == [200, 20]
    assert 300 < play.arrivals[1] <= 500 and play.arrivals[0] > 900


def test_a_resume_learns_from_the_log_what_was_spent():
    play = Play([1, 20], budget={"solver_time": 200})
    larger, problem = campaign_of(budget={"solver_time": 400})
    assert Mix(play.campaign, problem, play.records).spending() == play.quota.spending
    resumed = Mix(larger, problem, play.records).spending().values()
    assert [(level.done, level.budget) for level in resumed] == [(100, 200), (5, 10)]


@pytest.mark.parametrize(("accurate_error", "cheap_share"), [(0.01, 0.8), (0.02, 0.35), (1, 0.2)])
def test_the_automatic_mix_spends_where_the_error_arises(accurate_error, cheap_share):
    auto = AutoMix(2, None)
    assert auto.shares[0] == auto.shares[1]
    for step, fall in enumerate([1, 0.5, 0.2]):  # Errors fall alike, which must not count.
        for number in range(40 * step, 40 * step + 40):
            auto.unscored[number] = level = int(number % 40 == 39)
            error = fall * (accurate_error if level else 0.01)
            auto.observe(Scores(step, np.array([number] * 2), None, np.array([error, 1e-9])))
    assert AutoMix(2, auto.state()).shares[0] == pytest.approx(cheap_share, abs=0.02)
