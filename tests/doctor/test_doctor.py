import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ogas_hpc.config import Campaign, read_campaign
from ogas_hpc.doctor import examine
from ogas_hpc.doctor.simulation import project
from tests.tools import sandbox
from tests.tools.waiting import until

UNSTEERED = {"sampler.method": "uniform"}
OWN = {**UNSTEERED, "space.speed": [1, 2]}
NO_TRAINER = {"cluster.trainer.setup": ["echo no licence left", "false"]}
STUCK = {**UNSTEERED, "cluster.setup": ["sleep 600"]}


def doctor(run, *words):
    """The report, with its checks by role and name. Nothing may be left behind."""
    folder = run.folder / "new" / "runs"
    done = run.command("ogas", "doctor", run.file, "--dir", folder, "--json", *words, check=False)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (not report["ok"])
    assert not folder.parent.exists()
    until(lambda: not run.processes() and not run.queued())
    return report, {(each["role"], each["check"]): each for each in report["checks"]}


def troubles(report):
    return {
        (each["role"], each["check"]): each["outcome"]
        for each in report["checks"]
        if each["outcome"] != "ok"
    }


@pytest.mark.slow
def test_a_sound_campaign_passes_and_is_priced(campaign):
    report, checks = doctor(campaign({"cluster.transport": "mpi"}))
    assert report["ok"] and not troubles(report)
    assert {("sampler", "mpi"), ("solvers", "network"), ("trainer", "imports")} <= checks.keys()
    cost = report["cost"]
    assert (cost["frames"], cost["shape"], cost["simulations"]) == (20, [1, 64], 48)
    assert cost["cpu_hours"] == pytest.approx(4 * 24 * cost["seconds"] / 3600)


@pytest.mark.slow
@pytest.mark.slurm
@pytest.mark.skipif(not sandbox.AVAILABLE, reason="needs root and Slurm")
def test_on_slurm_frames_cross_nodes_and_broken_mpi_is_only_advice_under_auto(campaign):
    settings = {
        **UNSTEERED,
        "cluster.transport": "auto",
        "cluster.trainer.nodes": 2,
        "cluster.solvers.workers": 500,
        "cluster.solvers.setup": ["export MPI4PY_LIBMPI=/no/such/libmpi.so"],
        "cluster.setup": ["squeue -h -r -o %l >> limits"],
        "cluster.time": "20h",
    }
    with sandbox.sandbox("--nodes", "3") as login, campaign(settings, login) as run:
        report, checks = doctor(run)
    assert report["ok"] and troubles(report) == {("solvers", "mpi"): "advice"}
    assert "all 2 trainer nodes" in checks["solvers", "network"]["detail"]
    assert ("trainer", "slurm") in checks
    limits = (run.folder / "limits").read_text().split()
    assert set(limits) == {"14:00"} and len(limits) <= 6


@pytest.mark.slow
def test_missing_gpus_and_imports_each_get_a_fix(campaign):
    settings = {**OWN, "cluster.trainer.gpus": 1, "cluster.setup": ["export CUDA_VISIBLE_DEVICES="]}
    report, checks = doctor(campaign(settings, solver="import petsc9\ndef simulate(point): yield"))
    assert troubles(report) == {
        ("trainer", "gpus"): "failed",
        ("solvers", "imports"): "failed",
        ("solvers", "simulation"): "skipped",
    }
    assert "petsc9" in checks["solvers", "imports"]["detail"]
    assert "cluster.python" in checks["solvers", "imports"]["fix"]
    assert "0 of 1 GPUs" in checks["trainer", "gpus"]["detail"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("yield [1.0, 2.0]", "`field[None]`"),
        ("print('mesh is torn'); os.abort(); yield", "mesh is torn"),
    ],
)
def test_a_job_that_cannot_start_does_not_hide_a_broken_solver(campaign, body, words):
    run = campaign(OWN | NO_TRAINER, solver=f"import os\ndef simulate(point): {body}")
    report, checks = doctor(run)
    assert troubles(report) == {
        ("trainer", "start"): "failed",
        ("solvers", "network"): "skipped",
        ("solvers", "simulation"): "failed",
    }
    assert "no licence left" in checks["trainer", "start"]["detail"]
    assert words in checks["solvers", "simulation"]["detail"]
    assert report["cost"] is None


@pytest.mark.slow
def test_a_directory_that_the_jobs_cannot_see_is_named(campaign):
    run = campaign({**UNSTEERED, "cluster.setup": ["rm -f doctor-*/secret"]})
    findings = examine(read_campaign(run.file), run.folder, timeout=600)
    failed = [each for each in findings if (each.check, each.outcome) == ("directory", "failed")]
    assert len(failed) == 2 and "--dir" in failed[0].fix


@pytest.mark.slow
def test_the_time_out_ends_jobs_that_hang(campaign):
    report, checks = doctor(campaign(STUCK), "--timeout", "1")
    assert troubles(report) == {("trainer", "start"): "failed", ("solvers", "start"): "failed"}
    assert "time-out" in checks["solvers", "start"]["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_job_and_no_file(campaign, number):
    solver = "import time\ndef simulate(point): open('began', 'w'); time.sleep(600); yield"
    run = campaign(OWN | NO_TRAINER | {"cluster.setup": ["export TMPDIR=$PWD"]}, solver=solver)
    with subprocess.Popen(
        [Path(sys.executable).with_name("ogas"), "doctor", run.file],
        cwd=run.folder,
        env=run.environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        until((run.folder / "began").exists)
        command.send_signal(number)
    assert command.returncode == 130
    until(lambda: not run.processes())
    assert {path.name for path in run.folder.iterdir()} - {"__pycache__"} == {
        "began", "campaign.toml", "solver.py",
    }  # fmt: skip


def test_the_projection_bills_every_role_while_the_solvers_work():
    solvers = {"workers": 10, "workers_per_task": 5, "cpus": 2}
    settings = {
        "problem": {"solver": "kdv1d"},
        "budget": {"simulations": 900},
        "cluster": {"solvers": solvers, "trainer": {"nodes": 2, "cpus": 8, "gpus": 4}},
    }
    cost = project(Campaign.model_validate(settings), 360, 20, (1, 128))
    assert (cost.simulations, cost.hours, cost.cpu_hours, cost.gpu_hours) == (1100, 11, 407, 88)
