import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from ogas_hpc.schedulers import SchedulerError, launch
from tests.schedulers.stage import until

pytestmark = pytest.mark.slow

STUBBORN = (
    """int(subprocess.check_output("trap '' TERM; setsid sleep 999 >/dev/null 2>&1 & echo $!","""
    " shell=True))"
)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_launch_runs_each_role_in_the_campaign_files_folder(stage):
    trainer = {"nodes": 2, "cpus": 3, "setup": ["export FLAVOUR=$((6 * 7))"]}
    solvers = {"workers": 3, "workers_per_task": 3}
    run = stage(scheduler="local", method="ogas", trainer=trainer, solvers=solvers)
    run.launch()
    starts = run.wait("start", 4)
    assert sorted((s["role"], s["node"], s["variables"].get("FLAVOUR")) for s in starts) == [
        ("sampler", 0, None), ("solvers", 0, None), ("trainer", 0, "42"), ("trainer", 1, "42"),
    ]  # fmt: skip
    assert {start["folder"] for start in starts} == {str(run.folder)}
    assert not any(
        "CUDA_VISIBLE_DEVICES" in start["variables"].keys() - os.environ for start in starts
    )
    jobs = run.reopen().poll()
    assert [(job.role, job.state, job.cpus) for job in jobs] == [
        ("trainer", "running", 6), ("sampler", "running", 1), ("solvers", "running", 3),
    ]  # fmt: skip
    assert jobs[0].log.read_text().count("hello from trainer") == 2
    assert run.scheduler.submit_standby(jobs[0].id) is None
    assert not run.scheduler.requeue(jobs[0].id)


def test_one_dead_task_ends_the_job(stage):
    run = stage(scheduler="local", trainer={"nodes": 2})
    id = run.start("trainer")
    run.order(id, "os._exit(3)", node=1)
    assert run.ended(id).state == "failed"
    assert all(gone(start["pid"]) for start in run.events("start"))
    assert not run.scheduler.was_cancelled(id)


def test_signals_to_the_id_reach_the_task_and_term_leaves_time(stage, monkeypatch):
    monkeypatch.setenv("PUPPET_CHECKPOINT", "1.5")
    run = stage(scheduler="local")
    id = run.start("trainer")
    os.kill(int(id), signal.SIGUSR2)
    run.wait("warned")
    os.kill(int(id), signal.SIGTERM)
    assert run.ended(id).state == "cancelled"
    assert [told["by_person"] for told in run.events("terminated")] == [True]
    assert run.reopen().was_cancelled(id)


def test_sigkill_to_the_id_ends_all_descendants(stage):
    run = stage(scheduler="local")
    id = run.start("solvers")
    pids = [run.ask(id, STUBBORN), run.events("start")[0]["pid"]]
    os.kill(int(id), signal.SIGKILL)
    assert run.ended(id).state == "failed"
    until(lambda: all(map(gone, pids)))


def test_cancel_ends_a_frozen_job_that_hangs_and_its_descendants(stage):
    run = stage(scheduler="local", grace=1)
    id = run.start("solvers")
    pids = [run.ask(id, STUBBORN), run.events("start")[0]["pid"]]
    run.ask(id, "bool(signal.signal(signal.SIGTERM, signal.SIG_IGN))")
    for pid in (*pids, int(id)):
        os.kill(pid, signal.SIGSTOP)
    run.scheduler.cancel([id])
    assert run.ended(id).state == "cancelled"
    assert all(map(gone, pids))
    assert not run.scheduler.was_cancelled(id)


def test_a_job_outlives_the_one_that_submitted_it_and_inherits_none_of_its_setup(stage):
    run = stage(scheduler="local", trainer={"setup": ["export OMP_NUM_THREADS=77"]})
    trainer = run.start("trainer")
    [solver] = run.ask(trainer, "scheduler.submit('solvers')")
    [start] = run.wait("start", id=solver)
    assert start["variables"].get("OMP_NUM_THREADS") == os.environ.get("OMP_NUM_THREADS")
    assert os.getsid(int(solver)) == int(solver)
    run.order(trainer, "os._exit(0)")
    assert run.ended(trainer).state == "completed"
    assert run.ask(solver, "task.id") == solver


def test_a_reused_pid_fools_neither_poll_nor_cancel(stage):
    run = stage(scheduler="local", setup=["exit 1"])
    run.ended(run.scheduler.submit("solvers")[0])
    [journal] = (run.directory / "jobs").glob("*.jsonl")
    submission = json.loads(journal.read_text().splitlines()[1])
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        journal.write_text(json.dumps(submission | {"ids": [str(stranger.pid)]}) + "\n")
        run.scheduler.cancel([str(stranger.pid)])
        assert [job.alive for job in run.scheduler.poll()] == [False]
    assert stranger.returncode == 0


def test_a_failing_setup_line_or_import_is_in_the_log(stage):
    run = stage(scheduler="local", solvers={"workers": 1, "setup": ["no-such-program"]})
    launch(run.directory, run.campaign, entry="no_such_module")
    trainer, solvers = (run.ended(job.id) for job in run.scheduler.poll())
    assert trainer.state == solvers.state == "failed"
    assert "no_such_module" in trainer.log.read_text()
    assert "no-such-program" in solvers.log.read_text()
    assert "no_such_module" not in solvers.log.read_text()


def test_a_job_that_cannot_be_recorded_is_not_started(stage):
    run = stage(scheduler="local")
    (run.directory / "logs").touch()
    with pytest.raises(SchedulerError, match="cannot be recorded"):
        run.launch()
    assert run.scheduler.poll() == []


def test_watching_jobs_loads_nothing_heavy():
    heavy = "{'submitit', 'jinja2', 'torch', 'zarr', 'scipy'}"
    code = f"import sys, ogas_hpc.schedulers; print(*{heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
