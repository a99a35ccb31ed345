"""All roles as steps of one job."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from ogas_hpc.cli import status
from tests.schedulers.stage import ENTRY, until

pytestmark = [pytest.mark.slurm, pytest.mark.slow]

ONE = {"scheduler": "slurm", "single_allocation": True}
LAUNCH = f"""
import sys, time
from ogas_hpc.schedulers import launch, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory
run = CampaignDirectory(sys.argv[1])
launch(run.path, run.campaign, {ENTRY!r})
while any(job.alive for job in open_scheduler(run.path, run.campaign).poll()):
    time.sleep(0.5)
"""


def test_steps_come_and_go_and_the_job_ends_with_its_last_trainer(slurm, stage):
    run = stage(**ONE, method="ogas", trainer={"nodes": 2}, solvers={"workers": 1})
    run.launch()
    run.wait("start", 4)
    trainer, sampler, solver = run.alive()
    assert len(slurm.queued()) == 1
    assert [job.cpus for job in run.alive()] == [4, 0, 0]
    assert "hello from sampler" in until(sampler.log.read_text)

    run.order(solver.id, "os.kill(os.getpid(), signal.SIGSTOP)")
    run.ask(trainer.id, f"scheduler.cancel([{solver.id!r}])")
    assert run.ended(solver.id).state == "cancelled"
    [replacement] = run.ask(trainer.id, "scheduler.submit('solvers')")
    run.wait("start", id=replacement)

    standby = run.ask(trainer.id, "scheduler.submit_standby(task.id)")
    assert run.job(standby).state == "pending"
    run.order(trainer.id, "os._exit(9)", node=1)
    assert run.wait("start", 2, id=standby)[0]["standby_of"] == trainer.id
    assert not run.scheduler.was_cancelled(trainer.id)

    run.ask(standby, "scheduler.submit_standby(task.id)")
    for node in (0, 1):
        run.order(standby, "os._exit(0)", node)
    until(lambda: not slurm.queued())
    assert [job.state for job in run.scheduler.poll()] == [
        "failed", "cancelled", "cancelled", "cancelled", "completed", "cancelled",
    ]  # fmt: skip
    assert run.events("terminated", id=replacement)


def test_the_warning_reaches_the_trainer_which_requeues_every_step(slurm, stage):
    run = stage(**ONE, solvers={"workers": 1})
    run.launch()
    run.wait("start", 2)
    trainer, solver = run.alive()
    [allocation] = slurm.queued()
    slurm.run("scancel", "--batch", "--signal=USR2", allocation)
    assert [told["id"] for told in run.wait("warned")] == [trainer.id]
    assert not run.scheduler.requeue(solver.id)
    run.order(trainer.id, "os._exit(not scheduler.requeue(task.id))")
    run.wait("start", 4)
    assert [job.id for job in run.alive()] == [trainer.id, solver.id]
    assert not any(told["by_person"] for told in run.events("terminated"))

    slurm.run("scancel", allocation)
    assert run.ended(trainer.id).state == "cancelled"
    assert run.events("terminated", id=trainer.id)[-1]["by_person"]
    assert run.reopen().was_cancelled(trainer.id)


def test_scancel_takes_the_ids_that_status_gives(slurm, stage, capsys):
    run = stage(**ONE, solvers={"workers": 2})
    run.launch()
    run.wait("start", 3)
    trainer, first, second = run.alive()
    capsys.readouterr()
    status.command(run.directory, as_json=True)
    shown = [job["id"] for job in json.loads(capsys.readouterr().out)["jobs"]]
    slurm.run("scancel", shown[2])
    run.ended(second.id)
    assert [job.id for job in run.alive()] == [trainer.id, first.id]
    slurm.run("scancel", shown[0])
    assert run.ended(trainer.id).state == "cancelled"
    assert run.reopen().was_cancelled(trainer.id)


def test_cancelling_the_steps_takes_a_waiting_allocation_out_of_the_queue(slurm, stage):
    run = stage(**ONE, directives={"hold": True})
    run.launch()
    assert [job.state for job in run.alive()] == ["pending"] * 3
    run.clear()
    assert not slurm.queued()


def salloc(run, *options):
    command = ["salloc", *options, sys.executable, "-c", LAUNCH, run.directory]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_inside_salloc_no_job_is_submitted_and_the_trainer_is_warned(slurm, stage):
    run = stage(**ONE, solvers={"workers": 1})
    # Slurm says that the end is near, once the trainer can hear it.
    near = f"until [[ -d {slurm.folder}/once ]]; do sleep 0.1; done; date +%s"
    slurm.wrap("squeue", f"if [[ $* == *%e ]]; then {near}; else real; fi")
    with salloc(run, "--nodes=2", "--time=60") as shell, ExitStack() as on_failure:
        on_failure.callback(run.clear)
        run.wait("start", 2)
        assert len({start["host"] for start in run.events("start")}) == 2
        assert "sbatch" not in slurm.calls()
        (slurm.folder / "once").mkdir()
        [warned] = run.wait("warned", role="trainer")
        assert run.ask(warned["id"], "scheduler.requeue(task.id)") is False
        run.order(warned["id"], "os._exit(0)")
        shell.communicate()
    assert shell.returncode == 0
    assert [job.state for job in run.scheduler.poll()] == ["completed", "cancelled"]


def test_an_salloc_that_is_too_small_is_refused(slurm, stage):
    run = stage(**ONE, solvers={"workers": 3})
    with salloc(run, "--nodes=1") as shell:
        assert "salloc --nodes=1 --cpus-per-task=4" in shell.communicate()[1]
    assert run.scheduler.poll() == []
