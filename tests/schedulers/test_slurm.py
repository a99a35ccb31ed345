"""Separate jobs on a real Slurm, which has no accounting."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ogas_hpc.schedulers import SchedulerError
from tests.schedulers.stage import until

pytestmark = [pytest.mark.slurm, pytest.mark.slow]

HELD = {"scheduler": "slurm", "directives": {"hold": True}}
TIMED_OUT = "echo 'sbatch: error: Batch job submission failed: Socket timed out' >&2; exit 1"


def forget(slurm):
    slurm.wrap("squeue", "true")


def test_launch_holds_the_others_until_the_trainer_starts(slurm, stage):
    trainer = {"nodes": 2, "cpus": 2, "directives": {"hold": True}, "srun": ["--cpu-bind=none"]}
    solvers = {"workers": 4, "workers_per_task": 2, "container": ["env", "BOX=a b"]}
    solvers["python"] = sys.executable
    run = stage(scheduler="slurm", method="ogas", trainer=trainer, solvers=solvers)
    run.launch()
    jobs = run.scheduler.poll()
    assert [(job.role, job.state, job.started) for job in jobs] == [
        (role, "pending", None) for role in ("trainer", "sampler", "solvers", "solvers")
    ]
    assert f"after:{jobs[0].id}" in slurm.run("squeue", "-j", jobs[2].id, "-o", "%E")
    slurm.run("scontrol", "release", jobs[0].id)
    starts = run.wait("start", 5)
    assert {start["id"] for start in starts} == {job.id for job in jobs}
    assert {start["folder"] for start in starts} == {str(run.folder)}
    trainers = run.events("start", role="trainer")
    assert len({start["host"] for start in trainers}) == 2
    assert {(start["node"], start["nodes"]) for start in trainers} == {(0, 2), (1, 2)}
    for start in starts:
        variables = start["variables"]
        assert ("SLURM_CPU_BIND_TYPE" in variables) == (start["role"] == "trainer")
        assert variables.get("BOX") == ("a b" if start["role"] == "solvers" else None)
    jobs = run.scheduler.poll()
    assert [job.cpus for job in jobs] == [4, 1, 2, 2]
    until(lambda: all(f"hello from {job.role}" in job.log.read_text() for job in jobs))
    run.clear()
    assert not slurm.queued()
    assert not list(run.folder.parent.rglob("hacked")) and not Path("/hacked").exists()
    files = [*(run.directory / "jobs").iterdir(), *(run.directory / "logs").iterdir()]
    assert len(files) == 2 * len(jobs) + 2


def test_a_dead_task_fails_the_trainer_and_its_standby_starts_clean(slurm, stage):
    setup = ["export OMP_NUM_THREADS=77 CUDA_VISIBLE_DEVICES=3 TRAINER=$TRAINER+"]
    run = stage(scheduler="slurm", trainer={"nodes": 2, "cpus": 2, "setup": setup})
    trainer = run.start("trainer")
    standby = run.ask(trainer, "scheduler.submit_standby(task.id)")
    [solver] = run.ask(trainer, "scheduler.submit('solvers')")
    variables = run.wait("start", id=solver)[0]["variables"]
    for name in ("OMP_NUM_THREADS", "TRAINER"):
        assert variables.get(name) == os.environ.get(name)
    assert "CUDA_VISIBLE_DEVICES" not in variables
    assert (variables["SLURM_NTASKS"], variables["SLURM_CPUS_PER_TASK"]) == ("1", "1")
    assert run.job(standby).state == "pending"

    run.order(trainer, "os.kill(os.getpid(), signal.SIGKILL)", node=1)
    assert run.ended(trainer).state == "failed"
    start = run.wait("start", 2, id=standby)[0]
    assert (start["standby_of"], start["variables"]["TRAINER"]) == (trainer, "+")
    assert run.ask(standby, "scheduler.was_cancelled(task.standby_of)") is False

    spare = run.ask(standby, "scheduler.submit_standby(task.id)")
    for node in (0, 1):
        run.order(standby, "os._exit(0)", node)
    assert run.ended(standby).state == "completed"
    assert run.ended(spare).started is None


def test_warnings_reach_the_task_and_requeues_have_no_cap(slurm, stage):
    run = stage(scheduler="slurm", time=3600, grace=90)
    id = run.start("trainer")
    for turn in range(1, 5):
        slurm.run("scancel", "--signal=USR2", id)
        run.wait("warned", turn)
        run.order(id, "scheduler.requeue(task.id)")
        run.wait("start", turn + 1)
    assert not any(told["by_person"] for told in run.events("terminated"))
    slurm.run("scancel", "--signal=USR2", "--batch", id)
    run.order(id, "os._exit(7)")
    job = run.ended(id)
    assert "ExitCode=7:0" in slurm.run("scontrol", "show", "job", id)
    assert job.log.read_text().count("hello from trainer") == 5
    [record] = (run.directory / "jobs").glob("*.runs")
    notes = [line.split() for line in record.read_text().splitlines()]
    starts, ends = ([int(n[0]) for n in notes if n[1] == word] for word in ("start", "end"))
    assert job.started > starts[0]
    if len(ends) == 5:  # On a slow machine, SIGKILL may come before a run's last note.
        assert job.seconds >= sum(ends[:4]) - sum(starts[:4])


def test_states_and_who_cancelled_outlast_slurms_memory(slurm, stage):
    run = stage(scheduler="slurm")
    done, failed, theirs, ours = run.scheduler.submit("solvers", 4)
    run.wait("start", 4)
    never = run.scheduler.submit_standby(done)
    slurm.run("scancel", never, theirs)
    run.scheduler.cancel([ours])
    run.order(done, "os._exit(0)")
    run.order(failed, "os._exit(1)")
    until(lambda: not slurm.queued())
    assert {e["id"]: e["by_person"] for e in run.events("terminated")} == {
        theirs: True,
        ours: False,
    }

    forget(slurm)
    later = run.reopen()
    assert [(job.state, later.was_cancelled(job.id)) for job in later.poll()] == [
        ("completed", False), ("failed", False), ("cancelled", True), ("cancelled", False),
        ("cancelled", True),
    ]  # fmt: skip
    slurm.calls()
    assert run.reopen().poll() == later.poll()
    assert slurm.calls() == []


def test_a_node_failure_is_not_a_persons_cancel(slurm, stage):
    run = stage(scheduler="slurm", directives={"requeue": False, "no-requeue": True})
    id = run.start("trainer")
    node = run.events("start")[0]["host"]
    assert not run.scheduler.requeue(id)
    slurm.run("scontrol", "update", f"node={node}", "state=down", "reason=test")
    try:
        until(lambda: not slurm.queued())
        assert not any(told["by_person"] for told in run.events("terminated"))
        assert run.ended(id).state == "node_fail"
        forget(slurm)
        assert not run.reopen().was_cancelled(id)
    finally:
        # It may be back by itself.
        subprocess.run(["scontrol", "update", f"node={node}", "state=resume"], capture_output=True)


def test_a_suspended_job_is_alive_and_can_be_cancelled(slurm, stage):
    run = stage(scheduler="slurm")
    id = run.start("solvers")
    slurm.run("scontrol", "suspend", id)
    assert [job.state for job in run.alive()] == ["suspended"]
    slurm.wrap("squeue", "real | sed s/SUSPENDED/CONFIGURING/")
    assert [job.state for job in run.alive()] == ["configuring"]
    run.scheduler.cancel([id])
    assert run.ended(id).state == "cancelled"


def test_a_poll_is_one_call_and_backs_off_quietly(slurm, stage, caplog, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    run = stage(**HELD)
    ids = [id for _ in range(8) for id in run.scheduler.submit("solvers", 250)]
    slurm.calls()
    assert [job.id for job in run.alive()] == ids and len(set(ids)) == 2000
    assert (slurm.calls(), run.scheduler.interval) == (["squeue"], 60)

    slurm.wrap("squeue", "echo Unable to contact slurm controller >&2; exit 1")
    with caplog.at_level(logging.WARNING):
        assert [len(run.alive()) for _ in range(2)] == [2000, 2000]
    assert (len(caplog.records), run.scheduler.interval) == (1, 240)
    slurm.mend()
    assert (len(run.alive()), run.scheduler.interval) == (2000, 60)


def test_slurms_cap_on_arrays_is_met_without_being_told(strict_slurm, stage):
    run = stage(**HELD, solvers={"workers": 20})
    run.launch()
    ids = [job.id for job in run.alive()]
    assert len(ids) == 1 + 20
    assert sorted(ids) == sorted(strict_slurm.queued())


def test_tasks_go_in_as_room_frees_and_the_standby_has_a_place(slurm, stage):
    # The sandbox's own cap counts with a lag; this one is exact.
    slurm.wrap(
        "sbatch",
        """[[ $* =~ --array=0-([0-9]+) ]]
        (($(squeue -hr | wc -l) + ${BASH_REMATCH[1]:-0} < 9)) && { real; exit; }
        echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1""",
    )
    run = stage(**HELD, method="ogas", solvers={"workers": 20})
    run.launch()
    trainer, _, *solvers = run.alive()
    assert len(solvers) == 6
    assert run.scheduler.submit_standby(trainer.id)
    assert run.scheduler.submit("solvers", 14) == []
    with pytest.raises(SchedulerError, match="single_allocation"):
        run.scheduler.submit_standby(trainer.id)
    slurm.calls()
    assert run.scheduler.submit("solvers", 14) == []
    assert slurm.calls().count("sbatch") == 1

    run.scheduler.cancel(job.id for job in solvers[:4])
    assert len(run.scheduler.submit("solvers", 14)) == 4
    assert sorted(job.id for job in run.alive()) == sorted(slurm.queued())


def test_a_refusal_is_shown_in_full_and_leaves_no_job(slurm, stage, capfd):
    run = stage(**HELD, method="ogas", solvers={"partition": "nowhere"})
    with pytest.raises(SchedulerError, match=r"(?s)cluster\.solvers.*invalid partition.*nowhere"):
        run.launch()
    assert [job.state for job in run.scheduler.poll()] == ["cancelled", "cancelled"]
    assert not slurm.queued()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "script",
    [
        f"real >/dev/null; {TIMED_OUT}",
        "real >/dev/null; sleep 999",
        "if first; then sleep 999; else real; fi",
        f"if first; then {TIMED_OUT}; else real; fi",
        "echo 'sbatch: this job 48 hours at most' >&2; real",
    ],
    ids=["accepts-then-fails", "accepts-then-hangs", "hangs-once", "fails-once", "chats"],
)
def test_an_unreliable_sbatch_gives_no_duplicate_and_no_orphan(slurm, stage, script):
    run = stage(**HELD, command_timeout=5)
    slurm.wrap("sbatch", script)
    ids = run.scheduler.submit("solvers", 2)
    assert len(ids) == 2
    assert sorted(ids) == sorted(slurm.queued()) == sorted(job.id for job in run.alive())


def test_a_job_that_is_accepted_after_we_gave_up_is_cancelled(slurm, stage, tmp_path):
    run = stage(**HELD, command_timeout=5)
    late = tmp_path / "late.sh"
    slurm.wrap("sbatch", f'if first; then cp "${{@: -1}}" {late}; {TIMED_OUT}; else real; fi')
    ids = run.scheduler.submit("trainer")
    slurm.run("sbatch", str(late))
    assert len(slurm.queued()) == 2
    assert [job.id for job in run.alive()] == ids == slurm.queued()


def test_a_job_whose_submitter_was_killed_is_adopted(slurm, stage):
    run = stage(**HELD)
    ids = run.scheduler.submit("solvers", 2)
    [journal] = (run.directory / "jobs").glob("*.jsonl")
    journal.write_bytes(journal.read_bytes()[:-20])
    run.scheduler = run.reopen()
    assert sorted(job.id for job in run.alive()) == ids


def test_an_sbatch_that_never_answers_is_given_up(slurm, stage):
    run = stage(**HELD, command_timeout=0.3)
    slurm.wrap("sbatch", "sleep 999")
    forget(slurm)
    with pytest.raises(SchedulerError, match="no answer"):
        run.launch()


def test_the_campaigns_settings_beat_the_shells(slurm, stage, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "nowhere")
    comment = r"""it's "100%" \n $(id) #1"""
    run = stage(scheduler="slurm", partition="main", directives={"hold": True, "comment": comment})
    [id] = run.scheduler.submit("sampler")
    assert slurm.run("squeue", "-h", "-j", id, "-o", "%P %k") == f"main {comment}\n"


def test_a_job_on_a_node_without_slurms_commands_gets_plain_answers(slurm, stage):
    run = stage(scheduler="slurm")
    id = run.start("trainer")
    for name in ("sbatch", "scontrol", "squeue"):
        slurm.wrap(name, "no-such-command")
    assert run.ask(id, "scheduler.requeue(task.id)") is False
    assert run.ask(id, "[job.state for job in scheduler.poll()]") == ["running"]
    with pytest.raises(SchedulerError, match="no sbatch"):
        run.scheduler.submit_standby(id)
    slurm.run("scancel", id)
    assert run.wait("terminated")[0]["by_person"]


def test_a_launch_error_fails_the_job_before_any_task_runs(slurm, stage):
    run = stage(scheduler="slurm", solvers={"srun": ["--mpi=nonsense"]})
    job = run.ended(run.scheduler.submit("solvers")[0])
    assert job.state == "failed" and "nonsense" in job.log.read_text()
    assert not run.events("start")
