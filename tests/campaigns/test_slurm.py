"""Whole campaigns on a real Slurm cluster of four nodes."""

import re
import shutil
import sys
import time

import pytest

from tests.tools.sandbox import sandbox
from tests.tools.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.slurm]

UNSTEERED = {"sampler.method": "uniform"}
LONG = {"budget.steps": 700, "checkpoint.every_steps": 100}


@pytest.mark.parametrize("transport", ["mpi", "socket"])
def test_three_jobs_train_on_two_nodes_and_leave_nothing_behind(campaign, login, transport):
    settings = {"cluster.transport": transport, "cluster.trainer.nodes": 2, "budget.steps": 250}
    run = campaign({**settings, "cluster.solvers.workers": 3}, login, name="it's a $(touch x) dir")
    run.submit()
    run.let_sampler_catch_up()
    run.until(lambda status: status.sampler_transport == transport)
    status = run.assert_finished()
    assert (status["transport"], status["simulations"]["done"]) == (transport, 40)
    assert run.directory.status().buffer.windows == 40 * 18
    assert run.directory.journal().incarnation == 1
    solvers = [job["id"] for job in status["jobs"] if job["role"] == "solvers"]
    assert len(solvers) == 3 and len({id.split("_")[0] for id in solvers}) == 1
    assert any(each["source"] == "generated" for each in run.ask("simulations"))
    weights = dict(re.findall(r"rank (\d) ends with weights (\w+)", run.logs()))
    assert weights["0"] == weights["1"]


def test_auto_falls_back_to_sockets_where_mpi_cannot_connect(campaign, login):
    broken = {"cluster.solvers.setup": ["export MPI4PY_LIBMPI=/no/such/libmpi.so"]}
    run = campaign({**UNSTEERED, **broken, "cluster.transport": "auto", "budget.steps": 20}, login)
    run.submit()
    status = run.assert_finished()
    assert (status["transport"], status["simulations"]["done"]) == ("socket", 40)


def test_scancel_of_the_trainer_drops_its_standby_and_a_resume_ends_on_budget(campaign, login):
    run = campaign(LONG, login)
    run.submit()
    run.reach(150)
    until(lambda: run.job("trainer", "pending"))
    run.command("scancel", run.job("trainer"))
    status = run.wait()
    assert (status["state"], run.directory.journal().incarnation) == ("cancelled", 1)
    run.resume("--wait")
    assert run.assert_finished()["buffer"]["windows"] == 40 * 18


def test_each_warning_brings_a_checkpoint_and_a_requeue_that_is_no_failure(campaign, login):
    settings = {"budget.steps": 1_000_000, "checkpoint.every_steps": 1_000_000}
    run = campaign({**UNSTEERED, **settings, "cluster.max_restarts": 1}, login)
    run.submit()
    trainer, step = until(lambda: run.job("trainer")), 0
    for warnings in range(1, 5):
        run.reach(step + 1)
        for _ in range(2):  # Nodes hear it at different times.
            run.command("scancel", "--signal=USR2", trainer, check=False)
        until(lambda: run.directory.journal().incarnation > warnings, 240, run.logs)  # noqa: B023
        step = int(run.directory.checkpoints.paths()[-1].name.split("-")[1])
        assert run.logs(1000).count("committed") == warnings
    assert (run.directory.journal().job, run.directory.journal().failures) == (trainer, 0)
    run.until(lambda status: status.workers == 2)
    assert sum(job["role"] == "solvers" for job in run.ask("status")["jobs"]) == 2
    run.command("ogas", "cancel", run.path)
    assert not run.queued()


@pytest.mark.parametrize("salloc", [(), ("salloc", "--nodes=2", "--exclusive")], ids=["job", "in"])
def test_all_roles_fit_in_one_allocation(campaign, login, salloc):
    settings = {"cluster.single_allocation": True, "cluster.allocation_nodes": 2}
    run = campaign({**settings, "cluster.solvers.workers_per_task": 2}, login)
    submit = f"{sys.prefix}/bin/ogas-submit"
    run.command(*salloc, "env", submit, run.file, "--dir", run.path, "--wait")
    jobs = run.assert_finished()["jobs"]
    assert {job["role"] for job in jobs} == {"trainer", "solvers", "sampler"}
    assert len({job["id"].split(".")[0].split("-")[0] for job in jobs}) == 1


def test_without_slurm_commands_on_the_nodes_a_warning_interrupts(campaign, login, tmp_path):
    run = campaign({**UNSTEERED, **LONG}, login)
    for name in ("sbatch", "scontrol", "scancel", "squeue"):
        only_on_login = f'[ "$(hostname)" = login ] && exec {shutil.which(name)} "$@"'
        (tmp_path / name).write_text(f"#!/bin/sh\n{only_on_login}\nexit 127\n")
        (tmp_path / name).chmod(0o755)
    run.environment["PATH"] = f"{tmp_path}:{run.environment['PATH']}"
    run.submit()
    run.reach(20)
    run.command("scancel", "--signal=USR2", run.job("trainer"))
    status = run.wait()
    assert status["state"] == "interrupted"
    assert f"step {status['step']}" in run.resume().stdout
    run.assert_finished()


def test_a_trainer_frees_its_nodes_while_the_solvers_wait_in_the_queue(campaign, login):
    held = {"cluster.solvers.directives.hold": True, "cluster.patience": 25}
    run = campaign({**UNSTEERED, **held, "budget.steps": 20}, login)
    run.submit()
    run.until(lambda status: "wait in the queue" in status.reason)
    until(lambda: all(job["state"] != "running" for job in run.ask("status")["jobs"]), pause=1)
    assert run.ask("status")["state"] == "pending"
    run.command("scontrol", "release", run.job("solvers", "pending").split("_")[0])
    run.assert_finished()


@pytest.mark.parametrize("role", ["trainer", "solvers"])
def test_a_bad_set_up_line_fails_the_campaign_with_the_right_log(campaign, login, role):
    settings = {f"cluster.{role}.setup": ["no-such-module load"], "cluster.max_restarts": 1}
    run = campaign({**UNSTEERED, **settings}, login)
    run.submit()
    status = run.wait()
    assert (status["state"], status["simulations"]["failed"]) == ("failed", 0)
    assert "no-such-module" in status["log"]


def test_a_suspended_trainer_counts_as_alive(campaign, login):
    run = campaign({**UNSTEERED, "budget.steps": 400, "cluster.heartbeat": 5}, login)
    run.submit()
    run.reach(10)
    trainer = run.job("trainer")
    run.command("scontrol", "suspend", trainer)
    until(lambda: time.time() - run.directory.last_pulse() > 4 * 5)
    run.command("scontrol", "resume", trainer)
    assert run.assert_finished()["buffer"]["windows"] == 40 * 18
    assert run.directory.journal().job == trainer


def test_a_campaign_fits_the_caps_of_a_site_and_runs_each_simulation_once(campaign):
    with sandbox("--nodes", "4", "--max-array-size", "3", "--max-submit", "6") as login:
        run = campaign({**UNSTEERED, "cluster.solvers.workers": 7, "budget.steps": 20}, login)
        run.submit()
        solvers = [job["id"] for job in run.assert_finished()["jobs"] if job["role"] == "solvers"]
        assert len({id.split("_")[0] for id in solvers}) > 1
        assert {each["attempts"] for each in run.ask("simulations")} == {1}


def test_solvers_that_cannot_reach_the_trainer_fail_the_campaign_with_their_log(campaign, login):
    cut_off = {"cluster.solvers.container": ["unshare", "--net"], "cluster.python": sys.executable}
    run = campaign({**UNSTEERED, **cut_off, "cluster.patience": 30}, login)
    run.submit()
    status = run.wait()
    assert status["state"] == "failed" and "none reached the trainer" in status["reason"]
    assert "no answer yet" in status["log"]
