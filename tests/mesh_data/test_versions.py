"""What version 1 stored of meshes still opens. The sample is never made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ogas_hpc
from ogas_hpc.solvers.replay import replayed
from ogas_hpc.store.archive import Archive
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.parts import Part
from ogas_hpc.training.assessment.evaluation import evaluate
from tests.mesh_data import solver
from tests.mesh_data.runs import Node, frames


def test_a_moving_mesh_in_a_buffer_a_held_out_set_and_an_archive(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_1") / "meshes.zip", tmp_path)
    run = frames(0, 50, [False, False, True])
    (held,) = HeldOut(tmp_path / "held-out").trajectories()
    archived = [frame for (frame,) in replayed(Archive(tmp_path / "archive.zarr"), 0)]
    for values, last in ((held.frames, held.meshes[-1]), (archived, archived[-1].geometry)):
        assert np.array_equal(values, run)
        for name in last.__struct_fields__:
            assert np.array_equal(getattr(last, name), getattr(run[-1].geometry, name))
    with Node() as node:
        assert node.buffer.restore(tmp_path, [Part(tmp_path / "table").read()], bool, 0) == []
        assert node.held() == {(0, 0), (0, 1)}


def test_a_version_1_surrogate_on_meshes_keeps_its_band_and_its_held_out_error(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "version_1/surrogate.zip", tmp_path)
    surrogate, expected = ogas_hpc.load(tmp_path / "checkpoint"), np.load(tmp_path / "expected.npz")
    point = {"speed": 0.5}
    prediction = surrogate.predict(point, next(solver.simulate(point)), level=0.8)
    for name in ("mean", "upper"):
        np.testing.assert_allclose(getattr(prediction, name), expected[name], atol=1e-5)
    assert prediction.quantities["=1+1"] == pytest.approx(expected["total"], rel=1e-5)
    errors = evaluate(surrogate, HeldOut(tmp_path / "validation").trajectories())
    assert errors.mean == pytest.approx(expected["error"], rel=1e-4)
