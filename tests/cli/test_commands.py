import csv
import json
import runpy
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from ogas_hpc import solvers
from ogas_hpc.config import read_campaign
from ogas_hpc.coordinator.endings import conclude
from ogas_hpc.domain import Counts, Evaluation, SimulationRecord, Status, Trajectory
from ogas_hpc.schedulers import Job, Scheduler
from ogas_hpc.store.checkpoints import write_part
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.simulations import SimulationLog
from tests.tools.waiting import until

FIGURES = {"mean": 0.01, "std": 0.02, "p99": 0.03, "max": 0.04}
FINAL = Evaluation(**FIGURES, persistence=0.5, standardised=FIGURES, rollout=[0.1], simulations=9)


@pytest.fixture
def directory(prepare):
    directory = prepare()
    log = SimulationLog(directory.simulation_log, 0)
    for id, state, more in [
        (0, "running", {}),
        (1, "failed", {"failure": "crashed", "detail": "@SUM(A1)\nValueError: no"}),
        (0, "done", {}),
        (2, "running", {}),
    ]:
        unit = np.full(4, id / 2)
        record = SimulationRecord(id=id, unit=unit, source="uniform", state=state, attempts=1)
        log.append(msgspec.structs.replace(record, **more))
    log.flush()
    counts = Counts(done=1, failed=1, running=1, budget=4)
    directory.write_status(Status(state="running", step=7, steps=100, simulations=counts))
    return directory


def test_status_json_keeps_the_contract(run, directory):
    for step in (3, 6):
        directory.checkpoints.commit(directory.checkpoints.begin(step), [])
    status = json.loads(run("ogas", "status", "run", "--json").out)
    assert status.keys() == {*Status.__struct_fields__, "jobs", "checkpoints"}
    assert (status["state"], status["step"]) == ("running", 7)
    assert status["simulations"] == {"done": 1, "failed": 1, "running": 1, "budget": 4}
    assert status["checkpoints"] == [
        f"checkpoints/{path.name}" for path in directory.checkpoints.paths()
    ]


def test_status_tells_people_the_cause_the_log_and_the_hours(run, directory, monkeypatch):
    job = Job("trainer", "1", "failed", Path("log"), cpus=5, gpus=1, started=1, seconds=9000)
    monkeypatch.setattr(Scheduler, "poll", lambda _: [job])
    conclude(directory, "failed", "no module [bold]fenics", log="ImportError [/x]")
    out = run("ogas", "status", "run").out
    for words in ("failed: no module [bold]fenics", "ImportError [/x]", "12.50 CPU", "2.50 GPU"):
        assert words in out


@pytest.mark.parametrize("command", ["status", "simulations", "logs", "cancel", "evaluate"])
def test_folder_without_a_campaign_is_explained(run, command):
    assert "not a campaign directory" in run("ogas", command, "flame.toml").error


def test_simulations_lists_the_last_word_on_each(run, directory):
    listed = json.loads(run("ogas", "simulations", "run", "--json").out)
    assert [(row["id"], row["state"]) for row in listed] == [
        (0, "done"),
        (1, "failed"),
        (2, "running"),
    ]
    assert listed[0]["point"] == {"speed": -2, "modes": [0, 0], "scheme": "=1+1"}
    conclude(directory, "cancelled", "")
    table = run("ogas", "simulations", "run").out
    assert "interrupted" in table and "scheme=[bold]weno  (crashed: ValueError: no)" in table


def test_no_simulations_yet_is_an_empty_list(run, prepare):
    prepare()
    assert json.loads(run("ogas", "simulations", "run", "--json").out) == []


def test_csv_holds_numbers_and_no_formulas(run, directory):
    out = run("ogas", "simulations", "run", "--csv").out
    first, second, _ = csv.DictReader(out.splitlines(keepends=True))
    assert (first["point.speed"], first["point.scheme"]) == ("-2.0", "'=1+1")
    assert (second["point.modes[1]"], second["detail"]) == ("0.5", "'@SUM(A1)\nValueError: no")


@pytest.mark.slow
def test_logs_shows_a_roles_tail_and_follows_to_the_end(run, project):
    run("ogas-submit", "flame.toml", "--dir", "run")
    until(lambda: run("ogas", "logs", "run").out.count("\n30\n") == 2)
    header, *lines = run("ogas", "logs", "run", "--role", "solvers", "-n", 2).out.splitlines()
    assert "solvers" in header and lines == ["29", "30"]
    program = "from ogas_hpc.cli import ogas; ogas()"
    command = [sys.executable, "-c", program, "logs", "run", "-r", "trainer", "-n", "1", "-f"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line == "30\n")
        (project / "go").touch()
        assert process.stdout.read() == "last words\n"


def test_finished_campaign_gives_its_final_evaluation(run, directory):
    directory.write_status(Status(state="finished", evaluation=FINAL))
    assert json.loads(run("ogas", "evaluate", "run", "--json").out).items() >= FIGURES.items()
    assert "0.01  0.02  0.03  0.04" in run("ogas", "evaluate", "run").out
    assert "no held-out simulations" in run("ogas", "evaluate", "run", "--on", "generated").error


@pytest.mark.slow
def test_evaluate_measures_on_any_set_of_the_same_problem(run, prepare):
    import torch

    from ogas_hpc.training.learner import Learner

    def fill(directory, count):
        problem = solvers.describe(directory.campaign)
        held_out = HeldOut(directory.held_out("validation"))
        held_out.claim({"space": msgspec.json.encode(problem.space).decode(), "kind": "transient"})
        for id in range(count):
            frames = np.ones((3, 1, 16), np.float32) * np.float32([1, 2, 4])[:, None, None]
            held_out.add(Trajectory(id, np.zeros(4), frames))
        held_out.add_failure(count, np.zeros(4), "diverged")
        held_out.flush()
        return msgspec.structs.replace(problem, shape=(1, 16))

    directory = prepare()
    learner = Learner(directory.campaign, fill(directory, 2), torch.device("cpu"))
    staging = directory.checkpoints.begin(0)
    write_part(staging, "surrogate", learner.state()["surrogate"])
    directory.checkpoints.commit(staging, ["surrogate"])
    directory.write_status(Status(state="cancelled", evaluation=FINAL))
    own = json.loads(run("ogas", "evaluate", "run", "--json").out)
    assert (own["simulations"], own["failed"], len(own["rollout"])) == (2, 1, 2)
    assert own["persistence"] == pytest.approx(0.5)
    fill(prepare(name="twin"), 3)
    for name in ("twin", "twin/held-out/validation"):
        assert "over 3 held-out" in run("ogas", "evaluate", "run", "--on", name).out
    fill(prepare("space.speed=[0, 9]", name="wider"), 1)
    assert "differ in space" in run("ogas", "evaluate", "run", "--on", "wider").error


def test_starter_solver_stays_bounded_at_the_corners_of_its_space(run):
    assert run("ogas", "init", "new").code == 0
    space = solvers.describe(read_campaign(Path("new/campaign.toml"))).space
    simulate = runpy.run_path("new/solver.py")["simulate"]
    for corner in np.ndindex(2, 2, 2):
        frames = np.array(list(simulate(space.point(np.array(corner)))))
        assert frames.shape == (20, 1, 64)
        assert 0 < np.abs(frames[-1]).max() < np.abs(frames[0]).max()


def test_init_writes_nothing_if_a_file_is_in_the_way_or_the_site_unknown(run, project):
    assert "solver.py" in run("ogas", "init").error
    assert "did you mean generic?" in run("ogas", "init", "new", "--site", "generik").error
    assert sorted(file.name for file in project.iterdir()) == ["flame.toml", "solver.py"]
    assert (project / "solver.py").read_text() == "def simulate(point): yield"


@pytest.mark.slow
def test_commands_import_only_what_a_login_node_can_bear():
    script = """
import sys
from ogas_hpc import cli

def run(entry, *arguments):
    sys.argv[1:] = arguments
    try:
        entry()
    except SystemExit as stop:
        assert not stop.code, stop.code

run(cli.ogas, "--help")
run(cli.ogas_submit, "--help")
assert not {"numpy", "pydantic", "rich"} & sys.modules.keys()
run(cli.ogas, "init", "new")
run(cli.ogas_submit, "new/campaign.toml", "--dry-run", "--set", "cluster.scheduler=slurm")
run(cli.ogas_submit, "flame.toml", "--dir", "run")
for name in ("status", "simulations", "logs", "cancel"):
    run(cli.ogas, name, "run")
run(cli.ogas_submit, "--resume", "run")
heavy = {"torch", "mpi4py", "scipy", "zarr", "matplotlib", "h5py", "meshio", "tensorboardX"}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
