"""Endings that take a real Slurm too long to stage, read from what they leave behind."""

import pytest

from ogas_hpc.schedulers.registry import Registry, Submission
from ogas_hpc.schedulers.slurm import STARTED

NOTICE = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-02T12:00:00 {}***\n"
REQUEUED = NOTICE.format("DUE TO JOB REQUEUE ")


@pytest.mark.parametrize(
    ("runs", "log", "state", "seconds"),
    [
        ("10 start 8\n70 end 1\n", NOTICE.format("DUE TO TIME LIMIT "), "timeout", 60),
        ("10 start 8\n70 end 1\n", NOTICE.format("DUE TO PREEMPTION "), "preempted", 60),
        ("10 start 8\n70 end 0\n", NOTICE.format(""), "cancelled", 60),
        ("10 start 8\n70 end 1\n", NOTICE.format("").replace("JOB 7", "STEP 7.0"), "failed", 60),
        ("10 start 8\n130 alive\n25", "", "failed", 120),
        ("10 start 8\n70 end 1\n", REQUEUED, "cancelled", 60),
        ("10 start 8\n130 alive\n900 start 8\n905 end 0\n", REQUEUED + STARTED, "completed", 125),
    ],
    ids=["limit", "preempted", "scancel", "dead task", "vanished", "never restarted", "requeued"],
)
def test_a_job_that_slurm_forgot_is_settled(stage, monkeypatch, runs, log, state, seconds):
    run = stage(scheduler="slurm")
    (run.folder / "squeue").symlink_to("/bin/echo")
    monkeypatch.chdir(run.folder)
    monkeypatch.setenv("PATH", ".", prepend=":")
    registry = Registry(run.directory)
    registry.write(Submission(name="a", kind="slurm", role="trainer", cpus=1, gpus=0, ids=("7",)))
    [entry] = registry.read()[1]
    entry.runs_file.write_text(runs)
    entry.log.write_text(f"{STARTED}\n{log}")
    [job] = run.scheduler.poll()
    assert (job.state, job.seconds, job.cpus) == (state, seconds, 8)
    assert run.scheduler.was_cancelled("7") == (state == "cancelled")
