import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

from ogas_hpc.cli import views, watch
from ogas_hpc.config.layers import TEMPLATES
from ogas_hpc.coordinator.endings import conclude
from ogas_hpc.domain import Status
from ogas_hpc.schedulers import Job
from ogas_hpc.store.checkpoints import write_part
from ogas_hpc.store.directory import CampaignDirectory
from tests.tools.waiting import until

JOBS = Path(__file__).parents[2] / "jobs"
SELF_CONTAINED = sorted(file for file in JOBS.rglob("*.toml") if file.stem != "retrain")
SUBMIT = [sys.executable, "-c", "from ogas_hpc.cli import ogas_submit; ogas_submit()"]


def checkpoint(directory, step):
    staging = directory.checkpoints.begin(step)
    write_part(staging, "surrogate", {"weights": np.ones(4)})
    write_part(staging, "ledger", {"ledger": {"next_id": 3}})
    return directory.checkpoints.commit(staging, ["surrogate", "ledger"])


def damage(path):
    (path / "surrogate" / "zarr.json").write_text("{}")


def jobs_of(run, path):
    return json.loads(run("ogas", "status", path, "--json").out)["jobs"]


@pytest.fixture
def refusing_slurm(tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("sbatch", "squeue", "scontrol", "scancel", "srun"):
        body = "echo 'sbatch: error: Invalid account' >&2; exit 1" if name == "sbatch" else ""
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.parametrize("file", SELF_CONTAINED, ids=lambda file: file.stem)
def test_shipped_campaign_passes_a_dry_run_without_slurm(run, file, project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    # With set-up lines, a solver's programs are not looked for until they run.
    result = run("ogas-submit", file, "--dry-run", "--set", 'cluster.solvers.setup=["true"]')
    assert result.code == 0, result.error
    assert ("#SBATCH" in result.out) == (file.parent.name == "paper")
    assert "CPU hours" in result.out
    assert not (project / "runs").exists()


@pytest.mark.parametrize("method", ["uniform", "sobol", "sbal", "top-k", "breed"])
def test_one_line_changes_the_sampler_of_a_paper_campaign(run, method):
    file = JOBS / "paper" / "ks2d.toml"
    assert run("ogas-submit", file, "--dry-run", "--set", f"sampler.method={method}").code == 0


@pytest.mark.parametrize("site", sorted(file.stem for file in (TEMPLATES / "sites").iterdir()))
def test_starter_for_a_site_passes_a_dry_run(run, site):
    assert run("ogas", "init", "new", "--site", site).code == 0
    result = run("ogas-submit", "new/campaign.toml", "--dry-run")
    assert "#SBATCH" in result.out, result.error


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("budget.stpes=3", "did you mean steps?"),
        ("problem.solver=kdv1", "kdv1d"),
        ("surrogate.model=unett", "did you mean unet?"),
        ("problem.solver=gone.py:simulate", "No such file"),
    ],
)
def test_bad_setting_is_refused_before_anything_is_written(run, project, change, words):
    result = run("ogas-submit", "flame.toml", "--set", change)
    assert result.code == 1
    assert words in result.error
    assert not (project / "runs").exists()


def test_buffer_that_would_deadlock_is_refused(run):
    result = run("ogas-submit", JOBS / "ks2d.toml", "--set", "buffer.size=1000")
    assert result.error.startswith(f"{JOBS / 'ks2d.toml'}: buffer.size\n")


def test_folder_in_use_is_refused_and_left_alone(run, prepare, project):
    before = (prepare().path / "campaign.json").read_bytes()
    assert "--resume run" in run("ogas-submit", "flame.toml", "--dir", "run").error
    assert "other files" in run("ogas-submit", "flame.toml", "--dir", ".").error
    assert "Not a directory" in run("ogas-submit", "flame.toml", "--dir", "solver.py/run").error
    assert (project / "run" / "campaign.json").read_bytes() == before


def test_default_directory_is_numbered_when_taken(run, prepare):
    prepare(name="runs/flame")
    assert run("ogas-submit", "flame.toml").out.endswith("ogas status runs/flame-2\n")
    assert [job["role"] for job in jobs_of(run, "runs/flame-2")] == ["trainer", "solvers"]


def test_refused_submission_leaves_nothing(run, refusing_slurm, project):
    result = run("ogas-submit", "flame.toml", "--dir", "run", "--set", "cluster.scheduler=slurm")
    assert "Invalid account" in result.error
    assert not (project / "run").exists()


def test_refused_resume_leaves_the_campaign_as_it_was(run, refusing_slurm, prepare):
    directory = prepare()
    conclude(directory, "cancelled", "on request")
    result = run("ogas-submit", "--resume", "run", "--set", "cluster.scheduler=slurm")
    assert "Invalid account" in result.error
    assert CampaignDirectory("run").campaign == directory.campaign
    assert directory.status().state == "cancelled"


@pytest.mark.slow
def test_running_campaign_resumes_only_once_it_is_cancelled(run):
    run("ogas-submit", "flame.toml", "--dir", "run")
    assert "ogas cancel run" in run("ogas-submit", "--resume", "run").error
    assert run("ogas", "cancel", "run").out.startswith("run: cancelled")
    assert {job["state"] for job in jobs_of(run, "run")} == {"cancelled"}
    assert "step 0: no checkpoint was made" in run("ogas-submit", "--resume", "run").out


@pytest.mark.slow
def test_resume_clears_away_leftover_jobs(run):
    run("ogas-submit", "flame.toml", "--dir", "run", "--set", "cluster.grace=5")
    os.kill(int(jobs_of(run, "run")[0]["id"]), signal.SIGTERM)
    until(lambda: jobs_of(run, "run")[0]["state"] != "running")
    assert run("ogas-submit", "--resume", "run").code == 0
    states = [job["state"] for job in jobs_of(run, "run")]
    assert states == ["cancelled", "cancelled", "running", "running"]


def test_resume_names_the_damaged_checkpoint_and_moves_nothing(run, prepare):
    directory = prepare()
    older, newer = checkpoint(directory, 20), checkpoint(directory, 40)
    damage(newer)
    out = run("ogas-submit", "--resume", "run", "--dry-run").out
    assert "step 20" in out and f"{newer.name}, damaged" in out
    assert directory.checkpoints.paths() == [older, newer]
    damage(older)
    assert "none of its checkpoints is whole" in run("ogas-submit", "--resume", "run").error


def test_budget_cannot_fall_below_what_is_spent(run, prepare):
    directory = prepare()
    checkpoint(directory, 40)
    changes = ("--set", "budget.steps=39", "--set", "budget.simulations=2")
    error = run("ogas-submit", "--resume", "run", *changes).error
    assert "at least 40" in error and "at least 3" in error


def test_finished_campaign_goes_on_only_with_a_larger_budget(run, prepare):
    directory = prepare()
    checkpoint(directory, 100)
    conclude(directory, "finished", "")
    result = run("ogas-submit", "--resume", "run", "--wait")
    assert (result.code, jobs_of(run, "run")) == (0, [])
    assert "has finished" in result.out
    assert "step 100" in run("ogas-submit", "--resume", "run", "--set", "budget.steps=200").out
    assert (directory.status().state, directory.status().steps) == ("pending", 200)


def test_project_resumes_after_it_has_moved(run, prepare, project, monkeypatch):
    checkpoint(prepare(), 20)
    moved = project.rename(project.with_name("it's $(moved)"))
    monkeypatch.chdir("/")
    assert run("ogas-submit", "--resume", moved / "run").code == 0
    directory = CampaignDirectory(moved / "run")
    assert directory.campaign.problem.solver == f"{moved}/solver.py:simulate"
    assert directory.source == moved / "flame.toml"


@pytest.mark.slow
@pytest.mark.parametrize(("state", "code"), [("finished", 0), ("failed", 1)])
def test_wait_outlasts_the_jobs_and_succeeds_only_if_finished(run, project, state, code):
    command = [*SUBMIT, "flame.toml", "--dir", "run", "--wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "pending" in line)
        conclude(CampaignDirectory("run"), state, "")
        next(line for line in process.stdout if state in line)
        assert process.poll() is None
        (project / "go").touch()
        assert f"run: {state}" in process.stdout.read()
    assert process.returncode == code
    assert {job["state"] for job in jobs_of(run, "run")} == {"completed"}


@pytest.mark.slow
def test_ctrl_c_in_the_live_view_cancels_a_local_campaign(run):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [*SUBMIT, "flame.toml", "--dir", "run", "--wait"],
        stdout=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    with os.fdopen(screen, "rb") as lines:
        next(line for line in lines if b"steps" in line)
        process.send_signal(signal.SIGINT)
        next(line for line in lines if b"--resume run" in line)
        assert process.wait() == 130
    assert {job["state"] for job in jobs_of(run, "run")} == {"cancelled"}


def test_ctrl_c_only_detaches_from_slurm(prepare, monkeypatch, capsys):
    directory = prepare("cluster.scheduler=slurm")
    monkeypatch.setattr(views.time, "sleep", lambda _: signal.default_int_handler(2, None))
    assert watch.watch(directory) == 130
    assert "Detached" in capsys.readouterr().out
    assert not directory.cancel_request.exists()


def test_wait_follows_the_status_file_but_spares_slurm(prepare, monkeypatch):
    directory, clock, polls = prepare("cluster.scheduler=slurm"), [0.0], []

    def overview(directory, scheduler):
        polls.append(clock[0])
        state = "running" if clock[0] < 160 else "completed"
        return directory.status(), [Job("trainer", "1", state, Path(), 1, 0, None, 0)]

    monkeypatch.setattr(views, "overview", overview)
    monkeypatch.setattr(views.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(views.time, "sleep", lambda _: clock.append(clock.pop() + 10))
    for step, (status, _) in enumerate(views.views(directory)):
        assert status.step == step
        directory.write_status(Status(state="running" if step < 14 else "finished", step=step + 1))
    assert polls == [0, 60, 120, 150, 160]


def test_live_view_never_reads_text_as_markup(capsys):
    Console().print(watch.render(Status(reason="[/bold] :smile:", transport="[red]x")))
    out = capsys.readouterr().out
    assert "[/bold] :smile:" in out and "[red]x" in out


def test_submit_as_a_word_of_ogas_names_the_real_command(run):
    result = run("ogas", "submit", "flame.toml")
    assert result.code == 2
    assert "write ogas-submit" in result.error
