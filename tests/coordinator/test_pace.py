from hypothesis import given, settings
from hypothesis import strategies as st

from ogas_hpc.coordinator.pace import Limiter, Overrun
from ogas_hpc.training.agreement import Vote


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(1, 200), st.integers(1, 200), st.integers(1, 30), st.data())
def test_one_side_may_always_move_until_both_budgets_are_spent(simulations, steps, slack, data):
    ended, step = data.draw(st.integers(0, simulations)), data.draw(st.integers(0, steps))
    start = data.draw(st.sampled_from([(0, 0), (ended, step)]))
    limiter = Limiter(simulations, steps, slack, start)
    ended = max(0, ended - data.draw(st.integers(0, 3)))  # Some may have to be run again.
    while (ended, step) != (simulations, steps):
        moved = max(ended, limiter.simulation_limit(step)), max(step, limiter.step_limit(ended))
        assert moved != (ended, step)
        ended, step = moved


def test_neither_side_runs_ahead():
    limiter = Limiter(simulations=400, steps=1600, slack=20)
    assert limiter.step_limit(ended=100) == 400
    assert limiter.simulation_limit(step=400) == 120
    assert limiter.step_limit(ended=399) < 1600


def test_a_larger_budget_is_paced_from_where_the_smaller_one_ended():
    limiter = Limiter(simulations=500, steps=5000, slack=10, start=(400, 1000))
    assert limiter.step_limit(ended=450) == 3000


def test_ranks_wait_for_an_empty_one_unless_that_could_be_for_ever():
    uneven = Vote(True, True, False, False, True, True, False)
    assert uneven.starving and not uneven.step
    assert uneven._replace(expects_input=False).step
    assert uneven._replace(blocked=True, at_limit=True).step
    assert not uneven._replace(blocked=True, has_data=False).step


def test_one_slow_simulation_among_the_first_does_not_hold_training_back():
    limiter = Limiter(simulations=400, steps=1600, slack=20)
    assert limiter.step_limit(ended=limiter.simulation_limit(step=0) - 1) > 0


def test_a_starving_trainer_lets_solvers_overrun_by_one_slack_in_each_half_second():
    overrun, granted = Overrun(slack=3), []
    for now in (10, 10.1, 10.2, 10.3, 10.4, 10.5, 10.6, 10.7, 10.8, 99):
        if overrun.allows(now):
            overrun.count(now)
            granted.append(now)
    assert granted == [10, 10.1, 10.2, 10.5, 10.6, 10.7, 99]
