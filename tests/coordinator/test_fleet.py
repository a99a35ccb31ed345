from pathlib import Path

import pytest

from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.fleet import Changes, Fleet
from ogas_hpc.coordinator.transport_choice import TransportChoice
from ogas_hpc.domain import CampaignError
from ogas_hpc.schedulers import Job
from ogas_hpc.store.journal import Journal


def campaign(**cluster):
    return Campaign(problem={"solver": "kdv1d"}, sampler={"method": "uniform"}, cluster=cluster)


def solvers(**states):
    return [Job("solvers", id, state, Path(), 1, 0, 0.0, 0.0) for id, state in states.items()]


@pytest.fixture
def fleet():
    fleet = Fleet(campaign(max_restarts=1, patience=100))
    fleet.joined("a")
    fleet.joined("b")
    assert fleet.review(solvers(a="running", b="running", old="failed"), 0) == Changes()
    return fleet


@pytest.mark.parametrize("end", ["failed", "cancelled", "completed", "node_fail", "timeout"])
def test_an_ended_task_is_replaced_whatever_slurm_calls_its_end(fleet, end):
    assert fleet.review(solvers(a="running", b=end), 1) == Changes(submit={("solvers", ""): 1})


def test_a_silent_task_is_cancelled_and_replaced_once(fleet):
    fleet.left("b", 10, warned=False)
    jobs = solvers(a="running", b="running")
    assert fleet.review(jobs, 11) == Changes()
    assert fleet.review(jobs, 20) == Changes(cancel=["b"], submit={("solvers", ""): 1})
    assert fleet.review(jobs + solvers(c="pending"), 30) == Changes()


@pytest.mark.parametrize("state", ["suspended", "configuring", "pending"])
def test_a_task_that_cannot_answer_counts_as_alive(fleet, state):
    fleet.left("b", 10, warned=False)
    assert fleet.review(solvers(a="running", b=state), 1e6) == Changes()


def test_a_task_that_never_reports_is_replaced_after_patience(fleet):
    fleet.left("b", 0, warned=True)
    jobs = solvers(a="running", b="running")
    assert fleet.review(jobs, 1) == fleet.review(jobs, 99) == Changes()
    assert fleet.review(jobs, 102).cancel == ["b"]


def test_failures_are_bounded_unless_there_is_progress(fleet):
    assert not fleet.review(solvers(a="failed", b="failed"), 1).hopeless
    fleet.progressed("solvers")
    assert not fleet.review(solvers(c="failed", d="failed"), 2).hopeless
    assert fleet.review(solvers(e="failed"), 3).hopeless.id == "e"


def test_queued_tasks_go_first_when_there_are_too_many(fleet):
    jobs = solvers(c="pending", a="running", b="running")
    assert fleet.review(jobs, 1) == Changes(cancel=["c"])


def test_auto_keeps_mpi_through_one_break_but_not_through_three():
    choice = TransportChoice(campaign(), Journal())
    for now, expected in ((0, "mpi"), (100, "mpi"), (200, "socket")):
        choice.worked()
        choice.broke("the gateway died", now)
        choice.broke("the gateway died", now + 1)
        assert choice.name == expected


def test_a_forced_transport_that_never_works_stops_the_campaign():
    choice = TransportChoice(campaign(transport="mpi"), Journal())
    with pytest.raises(CampaignError, match="no route"):
        for now in range(100):
            choice.broke("no route", now)


def test_the_last_simulations_keep_only_the_tasks_that_they_need(fleet):
    fleet.size_for(simulations=1)
    assert fleet.review(solvers(a="running", b="running"), 1) == Changes()
    assert fleet.review(solvers(a="running", b="completed"), 2) == Changes()
    assert fleet.review(solvers(a="failed"), 3) == Changes(submit={("solvers", ""): 1})
