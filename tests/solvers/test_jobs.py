"""The examples in jobs/, as whole campaigns."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import ogas_hpc
from tests.solvers.ways import built_job, needs
from tests.tools.campaign import Campaign

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path, scratch):
    """Runs a job on a small budget, and returns it finished."""

    def submit(name, *overrides, simulations=6, steps=10, prepare=lambda: None):
        built_job(name, tmp_path)
        prepare()
        small = ["sampler.method=sobol", "cluster.transport=socket", "cluster.solvers.workers=1"]
        small += [f"budget.simulations={simulations}", f"budget.steps={steps}", "training.batch=8"]
        keys = [*small, "validation.simulations=2", "cluster.poll=2", *overrides]
        campaign.submit(*(word for key in keys for word in ("--set", key)))
        campaign.assert_finished(steps, simulations)
        assert not list(Path(scratch).glob("ogas-*"))
        return campaign

    with Campaign(tmp_path) as campaign:
        yield submit


def test_a_short_solver_trains_its_owners_model(run, tmp_path):
    done = run("own_python", simulations=24, steps=500)
    assert len((tmp_path / "solver.py").read_text().splitlines()) < 20
    errors = done.ask("evaluate")
    assert errors["mean"] < errors["persistence"] / 2
    problem = ogas_hpc.load(done.path).problem
    assert (problem.fields, problem.units) == (("density",), {"density": "1/m"})
    assert {
        (each["start_time"], round(each["end_time"], 6)) for each in done.ask("simulations")
    } == {(0, 1.9)}


def test_each_failure_is_listed_with_its_point_and_its_own_output(run):
    done = run("unruly", "problem.timeout=10", "validation.simulations=0", simulations=16)
    kinds = [None, "rejected", "diverged", "shape", "timeout", "crashed"]
    listed = done.ask("simulations")
    for each in listed:
        kind = kinds[np.digitize(each["point"]["strain"], [0.5, 0.6, 0.7, 0.8, 0.9])]
        assert (each["failure"], each["attempts"]) == (kind, 1)
        assert each["log"].count("the residual grows") == bool(kind)
        assert kind not in ("timeout", "crashed") or "in simulate" in each["log"]
    assert {each["failure"] for each in listed} == set(kinds)
    assert "the residual grows" in done.logs(1000)


@needs("icoFoam")
def test_the_cavity_trains_and_keeps_a_few_failed_cases(run, tmp_path):
    def shorten():
        control = tmp_path / "case/system/controlDict"
        text = control.read_text().replace("endTime 10", "endTime 1.5")
        control.write_text(text.replace("writeControl runTime", "writeControl {{ control }}"))

    overrides = ['space.control.choices=["runTime", "never"]', "program.keep_failed=2"]
    done = run("cavity", *overrides, "validation.simulations=0", simulations=8, prepare=shorten)
    listed = done.ask("simulations")
    ends = Counter((each["point"]["control"], each["failure"], each["frames"]) for each in listed)
    assert ends == {("runTime", None, 3): 4, ("never", "crashed", 0): 4}
    failed = [each for each in listed if each["failure"]]
    assert all("never" in each["log"] for each in failed)
    assert [each.name for each in sorted((done.path / "failed").iterdir())] == ["1", "2"]
    assert "failed/1" in failed[0]["detail"]
    kept = (done.path / "failed/1/case/constant/transportProperties").read_text()
    assert f"nu {failed[0]['point']['viscosity']};" in kept


@needs("mpifort", "gfortran")
def test_the_fortran_job_trains_and_a_hung_wrappers_ranks_end_with_their_attempt(run, tmp_path):
    (tmp_path / "wrapper.sh").write_text(f"""
        for pid in $(cat {tmp_path}/pids); do grep -qs . /proc/$pid/cmdline && exit 9; done
        [ -e {tmp_path}/pids ] && exec mpiexec -n 2 {tmp_path}/heat
        mpiexec -n 2 sh -c "trap '' TERM; echo \\$\\$ >> {tmp_path}/pids; exec sleep 9999"
    """)
    overrides = ["program.commands=sh {{folder}}/wrapper.sh", "problem.timeout=15"]
    done = run("fortran_heat", *overrides, "validation.simulations=0", simulations=3)
    assert len((tmp_path / "pids").read_text().split()) == 2
    assert [each["failure"] for each in done.ask("simulations")] == ["timeout", None, None]
    assert ogas_hpc.load(done.path).problem.units == {"temperature": "K"}
