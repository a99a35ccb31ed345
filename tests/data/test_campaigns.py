"""Whole campaigns that keep, replay and import data."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

from ogas_hpc.store.held_out import HeldOut
from tests.data import samples
from tests.tools.campaign import Campaign
from tests.tools.waiting import until

pytestmark = pytest.mark.slow

JOBS = Path(__file__).parents[2] / "jobs"
TINY = {
    "budget.steps": 40,
    "training.batch": 8,
    "cluster.solvers.workers": 1,
    "cluster.transport": "socket",
    "cluster.poll": 2,
}
UNRULY = """
import pathlib, time
import numpy as np

def simulate(point):
    while point["modes"][0] == 1 and pathlib.Path(__file__).with_name("hold").exists():
        time.sleep(0.1)
    for t in range(1 + point["length"]):
        broken = t and point["viscosity"] == 1
        yield np.full((2, 4), np.nan if broken else point["viscosity"] + t)
"""
SPACE = """
[space]
viscosity = { range = [1e-3, 1], log = true }
length = { range = [1, 9], integer = true }
scheme = { choices = ["weno", "central"] }
modes = { range = [-1, 1], size = 2 }
"""


def setting(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def test_the_python_example_trains_again_from_its_archive_with_the_solver_removed(tmp_path):
    example = shutil.copytree(JOBS / "own_python", tmp_path / "example")
    small = {"budget.simulations": 10, "validation.simulations": 3, "sampler.method": "sobol"}
    with Campaign(example.parent) as first:
        first.file = example / "campaign.toml"
        first.submit(*setting(TINY | small))
        first.assert_finished(steps=40, simulations=10)
        points, before = [each["point"] for each in first.ask("simulations")], first.ask("evaluate")
    runs = xarray.open_zarr(first.path / "archive.zarr")
    assert runs["frames"].sel(channel="density").shape == (10, 20, 64)
    np.testing.assert_allclose(runs["interval"], 0.1)
    (example / "solver.py").unlink()

    with Campaign(example) as again:
        again.file = example / "retrain.toml"
        again.submit(*setting(TINY | {"data.replay": first.path, "budget.steps": 600}))
        again.assert_finished(steps=600, simulations=10)
        replayed, after = again.ask("simulations"), again.ask("evaluate")
    assert {(each["source"], each["frames"]) for each in replayed} == {("archive", 20)}
    growths = sorted(each["point"]["growth"] for each in replayed)
    assert growths == pytest.approx(sorted(point["growth"] for point in points))
    assert after["persistence"] == pytest.approx(before["persistence"])  # The same held-out set.
    assert after["mean"] < after["persistence"] / 2


def test_an_archive_stays_true_through_a_kill_after_a_start_from_old_runs_and_a_design(tmp_path):
    samples.write(tmp_path / "old.zarr", [3, 6, 2, 4])
    rows = ["0,25;3;weno;0;0", "1;2;weno;0;0", *["0,5;9;central;0;0"] * 6, "0,5;4;weno;1;0"]
    (tmp_path / "points.csv").write_text(
        "\n".join(["viscosity;length;scheme;modes[0];modes[1]", *rows])
    )
    (hold := tmp_path / "hold").touch()
    settings = TINY | {
        "data.archive": True,
        "data.replay": "old.zarr",
        "data.design": "points.csv",
        "budget.simulations": 20,
        "validation.simulations": 2,
        "sampler.method": "uniform",
        "checkpoint.every_steps": 15,
        "cluster.trainer.nodes": 2,
    }
    with Campaign(tmp_path, settings, solver=UNRULY) as campaign:
        campaign.file.write_text(campaign.file.read_text() + SPACE)
        campaign.submit()
        archive = campaign.path / "archive.zarr"
        campaign.until(lambda status: status.simulations.done == 11)
        until((archive / "zarr.json").exists, 240, campaign.logs)
        campaign.processes("roles.buffer_service")[0].kill()
        until(lambda: campaign.directory.journal().incarnation == 2, 240, campaign.logs)
        hold.unlink()
        campaign.assert_finished()
        listed = campaign.ask("simulations")
    assert [each["source"] for each in listed] == ["archive"] * 4 + ["design"] * 9 + ["uniform"] * 7
    assert (listed[4]["point"]["viscosity"], listed[5]["failure"]) == (
        pytest.approx(0.25),
        "diverged",
    )

    runs = xarray.open_zarr(archive).load()
    assert sorted(runs["simulation"].values) == [n for n in range(20) if n != 5]
    for each in listed[:5] + listed[6:]:
        run, point = runs.sel(simulation=each["id"]), each["point"]
        assert (run["point.viscosity"], run["length"]) == (point["viscosity"], each["frames"])
        frames = run["frames"].values[: each["frames"]]
        if each["source"] == "archive":
            expected = samples.frames([3, 6, 2, 4].index(len(frames)), len(frames))
        else:
            expected = point["viscosity"] + np.arange(1 + point["length"])[:, None, None]
        np.testing.assert_allclose(frames, np.broadcast_to(expected, frames.shape), rtol=1e-6)
    assert xarray.open_zarr(archive / "validation").sizes["simulation"] == 2
    assert not list((campaign.path / "archive-spool").iterdir())


def test_imported_runs_with_no_parameters_train_through_a_buffer_that_is_smaller(tmp_path):
    phases = np.arange(20)[:, None, None] + 0.3 * np.arange(12)[:, None]
    waves = np.sin(phases + np.linspace(0, 2 * np.pi, 64, endpoint=False))
    with h5py.File(tmp_path / "waves.h5", "w") as file:
        file["u"] = waves
    with Campaign(tmp_path) as campaign:
        archive = tmp_path / "waves.zarr"
        words = ["--axes", "stx", "--periodic", "--to", archive]
        assert (
            "20 imported"
            in campaign.command("ogas", "import", tmp_path / "waves.h5", *words).stdout
        )
        campaign.file.write_text('data.replay = "waves.zarr"\ncluster.scheduler = "local"')
        campaign.submit(*setting(TINY | {"buffer.size": "24KiB", "budget.simulations": 36}))
        campaign.assert_finished(steps=40, simulations=36)
        evaluation = campaign.ask("evaluate")
    assert evaluation["simulations"] == 2
    assert evaluation["mean"] < evaluation["persistence"] / 2
    for held in HeldOut(campaign.directory.held_out("validation")).trajectories():
        assert any(np.allclose(held.frames[:, 0], wave, atol=1e-6) for wave in waves)
