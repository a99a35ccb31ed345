"""Real campaigns on meshes."""

from pathlib import Path

import numpy as np
import pytest

from ogas_hpc.solvers.replay import replayed
from ogas_hpc.store.archive import find_archive
from ogas_hpc.store.held_out import HeldOut
from tests.mesh_data.solver import simulate
from tests.tools.campaign import Campaign

pytestmark = pytest.mark.slow

SOLVER = Path(__file__).with_name("solver.py").read_text()
SETTINGS = {
    "budget.steps": 40,
    "training.batch": 4,
    "surrogate.model": "mlp",
    "sampler.method": "uniform",
    "mesh.points": 64,
    "mesh.keep": 128,
    "mesh.favour.wall": 0.2,
}


def test_thinned_runs_are_archived_whole_and_train_again_without_the_solver(tmp_path):
    own = {"space.speed": [0, 1], "budget.simulations": 10, "validation.simulations": 2}
    with Campaign(tmp_path, SETTINGS | own | {"data.archive": True}, solver=SOLVER) as first:
        first.submit()
        first.assert_finished()
    archive = find_archive(first.path)
    assert len(archive) == 10
    for (stored,), made in zip(replayed(archive, 3), simulate(archive.point(3)), strict=True):
        assert np.allclose(stored, made, atol=1e-6)

    (folder := tmp_path / "again").mkdir()
    with Campaign(folder, SETTINGS) as again:
        lines = {**SETTINGS, "data.replay": str(first.path), "cluster.scheduler": "local"}
        again.file.write_text("".join(f"{key} = {value!r}\n" for key, value in lines.items()))
        again.submit("--set", "cluster.transport=socket")
        again.assert_finished(simulations=10)
    sets = [HeldOut(each.directory.held_out("validation")) for each in (first, again)]
    for ours, theirs in zip(*(each.trajectories() for each in sets), strict=True):
        assert np.array_equal(ours.frames, theirs.frames)
        assert np.array_equal(ours.meshes[0].positions, theirs.meshes[0].positions)
        assert ours.frames.shape[-1] >= 200
