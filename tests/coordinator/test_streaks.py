import random

from ogas_hpc.coordinator.streaks import Streaks
from ogas_hpc.domain import Counts


def test_a_solver_that_breaks_midway_gets_no_work_until_a_running_simulation_succeeds():
    streaks = Streaks(Counts(done=500))
    for worker in range(20):
        assert streaks.trusts("other")
        streaks.failed(worker, crashed=True)
    assert not streaks.trusts("other")
    streaks.succeeded("slow")
    assert streaks.trusts("other")


def test_one_worker_that_keeps_crashing_is_benched_and_the_others_go_on():
    streaks = Streaks(Counts(done=500))
    for _ in range(5):
        streaks.failed("bad", crashed=True)
    streaks.succeeded("good")
    assert streaks.trusts("good") and not streaks.trusts("bad")


def test_a_space_in_which_most_points_crash_is_not_taken_for_a_broken_solver():
    streaks, draw = Streaks(Counts()), random.Random(0)
    for simulation in range(10_000):
        worker = simulation % 8
        assert streaks.trusts(worker)
        streaks.failed(worker, crashed=True) if draw.random() < 0.7 else streaks.succeeded(worker)
