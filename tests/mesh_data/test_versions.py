"""`version_1` stands for what users have stored. It is never written again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ogas_hpc
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.training.assessment.evaluation import evaluate
from tests.mesh_data import solver


def test_a_version_1_surrogate_on_meshes_keeps_its_band_and_its_held_out_error(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "version_1/meshes.zip", tmp_path)
    surrogate, expected = ogas_hpc.load(tmp_path / "checkpoint"), np.load(tmp_path / "expected.npz")
    point = {"speed": 0.5}
    prediction = surrogate.predict(point, next(solver.simulate(point)), level=0.8)
    for name in ("mean", "upper"):
        np.testing.assert_allclose(getattr(prediction, name), expected[name], atol=1e-5)
    assert prediction.quantities["=1+1"] == pytest.approx(expected["total"], rel=1e-5)
    errors = evaluate(surrogate, HeldOut(tmp_path / "validation").trajectories())
    assert errors.mean == pytest.approx(expected["error"], rel=1e-4)
