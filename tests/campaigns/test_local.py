"""Whole campaigns on this machine."""

import contextlib
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest

import ogas_hpc
from tests.campaigns.solvers import DECAY, RATE, decay_with
from tests.tools.waiting import until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UNSTEERED = {"sampler.method": "uniform"}


def test_the_readme_campaign_is_ten_times_better_than_predicting_no_change(campaign):
    run = campaign({"budget.simulations": 400, "budget.steps": 1500})
    run.file = ROOT / "jobs/kdv1d.toml"
    run.submit("--wait")
    status = run.assert_finished()
    assert status["simulations"]["failed"] == 0
    assert len(status["checkpoints"]) >= 2
    sources = Counter(each["source"] for each in run.ask("simulations"))
    assert sources["generated"] > 100 and sources["uniform"] > 100
    errors = run.ask("evaluate")
    assert errors["mean"] < errors["persistence"] / 10

    solver = ogas_hpc.pdes.make("kdv1d", grid=128)
    point = {"a1": 0.7, "phi1": 1, "a2": -0.4, "phi2": 2}
    state = solver.advance(solver.initial(point), None, steps=5)
    truth = solver.advance(state, None)
    predicted = ogas_hpc.load(run.path).predict(point, state=state).mean
    assert np.linalg.norm(predicted - truth) < np.linalg.norm(state - truth) / 10


def test_a_campaign_survives_cancelling_moving_damage_and_a_larger_budget(campaign):
    run = campaign({"budget.steps": 700, "checkpoint.every_steps": 100})
    run.submit()
    run.reach(150)
    assert "still running" in run.resume(check=False).stderr
    run.command("ogas", "cancel", run.path)
    status = run.wait()
    assert status["state"] == "cancelled"
    assert 150 <= status["step"] < 700
    before = [each for each in run.ask("simulations") if each["state"] == "done"]

    run.path = run.path.rename(run.folder / "moved")
    changes = ["--set", "cluster.trainer.nodes=2", "--set", "cluster.solvers.workers=1"]
    assert f"step {status['step']}" in run.resume("--wait", *changes).stdout
    status = run.assert_finished()
    assert status["buffer"]["windows"] == 40 * 18
    after = run.ask("simulations")
    assert all(after[each["id"]] == each for each in before)

    newest = run.path / status["checkpoints"][-1]
    max((f for f in newest.rglob("*") if f.is_file()), key=lambda f: f.stat().st_size).unlink()
    changes = ["--set", "budget.steps=750", "--set", "budget.simulations=50"]
    assert newest.name in run.resume("--wait", *changes, "--set", "cluster.trainer.nodes=1").stdout
    assert run.assert_finished(steps=750, simulations=50)["buffer"]["windows"] == 50 * 18


def test_ctrl_c_checkpoints_and_stops_a_local_campaign(campaign):
    run = campaign({**UNSTEERED, "budget.steps": 100_000, "checkpoint.every_steps": 100_000})
    command = [Path(sys.executable).with_name("ogas-submit"), run.file, "--dir", run.path, "--wait"]
    with subprocess.Popen(["env", "--default-signal", *command], env=run.environment) as waiting:
        until((run.path / "status.json").exists)
        run.reach(5)
        waiting.send_signal(signal.SIGINT)
    status = run.wait()
    assert (waiting.returncode, status["state"]) == (130, "cancelled")
    assert ogas_hpc.load(run.path).step == status["step"]


def test_a_solver_that_diverges_hangs_and_crashes_is_reported_case_by_case(campaign):
    solver = decay_with("""
    import ctypes, time
    for number, frame in enumerate(frames(point)):
        if number == 5:
            match point["fate"]:
                case "nan": frame[0, 3] = np.nan
                case "hang": time.sleep(1e4)
                case "segfault": ctypes.string_at(0)
                case "raise": raise ValueError("the mesh is tangled")
                case "shrink": frame = frame[:, 1:]
        yield frame
""")
    fates = {"nan": "diverged", "hang": "timeout", "segfault": "crashed", "raise": "crashed"}
    fates |= {"shrink": "shape", "fine": None, "good": None, "sound": None}
    settings = {"space.fate.choices": list(fates), "problem.timeout": 3, "budget.simulations": 24}
    run = campaign({**RATE, **settings, "sampler.method": "sobol"}, solver=solver)
    run.submit()
    status = run.assert_finished()
    listed = run.ask("simulations")
    assert {each["point"]["fate"] for each in listed} == set(fates)
    for each in listed:
        assert (each["failure"], each["attempts"]) == (fates[each["point"]["fate"]], 1)
        assert each["point"]["fate"] != "raise" or "the mesh is tangled" in each["detail"]
    assert status["buffer"]["windows"] == status["simulations"]["done"] * 6
    errors = run.ask("evaluate")
    assert errors["failed"] > 0 and errors["failed"] + errors["simulations"] == 8
    assert np.isfinite(errors["max"])


@pytest.mark.parametrize(
    ("solver", "cause"),
    [
        ("import no_such_module\n" + DECAY, "no_such_module"),
        (decay_with("    yield 1 / 0\n"), "ZeroDivisionError"),
        (decay_with("    yield np.zeros(24)\n"), "field[None]"),
    ],
    ids=["import", "exception", "no channel axis"],
)
def test_a_solver_that_never_works_stops_the_campaign_early(campaign, solver, cause):
    run = campaign({**RATE, **UNSTEERED, "budget.simulations": 100}, solver=solver)
    assert run.submit("--wait", check=False).returncode == 1
    status = run.wait()
    assert status["state"] == "failed"
    assert cause in status["reason"] + status["log"]
    assert status["simulations"]["failed"] < 30


def test_a_model_that_cannot_be_built_stops_the_campaign_with_its_cause(campaign):
    run = campaign({**UNSTEERED, "surrogate.model": "model.py:build", "cluster.max_restarts": 1})
    (run.folder / "model.py").write_text("def build(layout):\n    raise KeyError('no layers')\n")
    run.submit()
    status = run.wait()
    assert status["state"] == "failed"
    assert "no layers" in status["reason"]


def test_two_campaigns_with_tiny_buffers_and_unequal_simulations_share_a_machine(campaign):
    solver = decay_with('    yield from frames(point, 2 + int(600 * point["rate"] ** 2))\n')
    settings = {**RATE, **UNSTEERED, "buffer.size": "40 KiB", "cluster.trainer.nodes": 2}
    runs = [
        campaign({**settings, "buffer.policy": policy, "budget.steps": 60}, solver=solver)
        for policy in ("reservoir", "fifo")
    ]
    for run in runs:
        run.submit()
    for run in runs:
        assert run.assert_finished()["simulations"]["failed"] == 0


def test_a_last_simulation_that_empties_the_buffer_and_diverges_does_not_stall(campaign):
    solver = decay_with("""
    from pathlib import Path
    with Path(__file__).with_name("count").open("a") as file:
        last = file.tell() == 3
        file.write(".")
    yield from frames({"rate": 0}, 600) if last else frames(point)
    if last:
        yield np.full((1, 24), np.nan)
""")
    sizes = {"budget.simulations": 4, "validation.simulations": 0, "buffer.size": "16 KiB"}
    run = campaign({**RATE, **UNSTEERED, **sizes, "cluster.solvers.workers": 1}, solver=solver)
    run.submit()
    assert run.assert_finished()["simulations"]["failed"] == 1


def test_files_do_not_grow_with_simulations(campaign):
    sizes = {"budget.simulations": 2000, "validation.simulations": 200, "budget.steps": 100}
    run = campaign({**RATE, **UNSTEERED, **sizes, "checkpoint.every_steps": 5}, solver=DECAY)
    run.submit()
    run.assert_finished()
    assert sum(path.is_file() for path in run.path.rglob("*")) < 120


def test_a_worker_presumed_dead_comes_back_and_nothing_is_stored_twice(campaign):
    solver = decay_with("""
    import time
    for frame in frames(point):
        yield frame
        time.sleep(0.1)
""")
    run = campaign({**RATE, **UNSTEERED, "cluster.heartbeat": 5}, solver=solver)
    run.submit()
    run.until(lambda status: status.simulations.done and status.simulations.running == 2)
    worker = next(each for each in run.processes("roles solvers") if "python" in each.name())
    family = [worker, *worker.children(recursive=True)]
    for process in family:
        process.suspend()
    until(lambda: "its worker is lost" in run.logs() or run.directory.status().workers < 2)
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()
    status = run.assert_finished()
    assert (status["simulations"]["done"], status["buffer"]["windows"]) == (40, 40 * 6)


def test_nodes_that_all_start_as_the_first_are_caught_with_a_hint(campaign):
    settings = {"cluster.trainer.nodes": 2, "cluster.trainer.setup": ["export OGAS_NODE=0"]}
    run = campaign({**UNSTEERED, **settings})
    run.submit()
    status = run.wait()
    assert status["state"] == "failed" and "--mpi" in status["reason"]


def test_forty_steady_runs_train_a_surrogate(campaign):
    solver = decay_with("    yield from frames(point, 3)\n")
    run = campaign(
        {**RATE, **UNSTEERED, "problem.kind": "steady", "budget.steps": 300}, solver=solver
    )
    run.submit()
    run.assert_finished()
    field = ogas_hpc.load(run.path).predict({"rate": 0.4}).mean
    assert np.allclose(field[0], np.exp(-0.8) * np.sin(np.linspace(0, np.pi, 24)), atol=0.03)


def test_the_hard_budget_stops_a_campaign_and_counts_across_resumes(campaign):
    run = campaign({**UNSTEERED, "budget.steps": 1_000_000, "cluster.max_cpu_hours": 0.008})
    run.submit()
    first = run.wait()
    assert first["state"] == "interrupted" and "max_cpu_hours" in first["reason"]
    assert first["cpu_hours"] >= 0.008
    run.resume(check=False)
    again = run.wait()
    assert again["state"] == "interrupted" and again["cpu_hours"] >= first["cpu_hours"]
    assert again["step"] < first["step"] + 100


def test_killing_a_local_trainer_job_ends_the_others_and_leaves_a_resume(campaign):
    run = campaign({**UNSTEERED, "budget.steps": 300})
    run.submit()
    until(run.directory.checkpoints.paths)
    run.command("kill", "-KILL", run.job("trainer"))
    assert run.wait()["state"] == "interrupted"
    run.resume()
    assert run.assert_finished()["buffer"]["windows"] == 40 * 18


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small file system")
def test_a_full_disk_stops_the_campaign_with_that_cause(campaign):
    run = campaign({**UNSTEERED, "budget.steps": 1_000_000})
    disk = run.folder / "disk"
    disk.mkdir()
    run.path = disk / "run"
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
    try:
        run.submit()
        until(run.directory.checkpoints.paths)
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
        status = run.wait()
        assert status["state"] == "failed" and "No space left" in status["reason"]
        assert ogas_hpc.load(run.path).step >= 30
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_solver_that_breaks_midway_stops_the_campaign_and_a_resume_loses_no_point(campaign):
    solver = decay_with("""
    from pathlib import Path
    assert not Path(__file__).with_name("outage").exists(), "no licence"
    yield from frames(point)
""")
    sizes = {"budget.simulations": 300, "budget.steps": 300, "checkpoint.every_steps": 1000}
    run = campaign({**RATE, **UNSTEERED, **sizes}, solver=solver)
    run.submit()
    run.until(lambda status: status.simulations.done and status.held_out.done == 8)
    (run.folder / "outage").touch()
    status = run.wait()
    assert status["state"] == "failed" and "no licence" in status["reason"]
    (run.folder / "outage").unlink()
    run.resume()
    assert run.assert_finished()["simulations"]["done"] == 300


def test_a_solver_may_use_pools_of_forked_and_of_spawned_processes(campaign):
    solver = decay_with("""
    import multiprocessing
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            rate = pool.apply(same, [point["rate"]])
            pool.apply_async(same, [0, 1e4])
    yield from frames({"rate": rate})

def same(value, seconds=0):
    __import__("time").sleep(seconds)
    return value
""")
    sizes = {"budget.simulations": 3, "budget.steps": 3, "validation.simulations": 0}
    run = campaign({**RATE, **UNSTEERED, **sizes, "problem.timeout": 60}, solver=solver)
    run.submit()
    assert run.assert_finished()["simulations"]["done"] == 3
