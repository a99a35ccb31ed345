"""`version_1` stands for what users have stored. A change to a network must not alter it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ogas_hpc


@pytest.mark.parametrize("model", ["unet", "fno", "scot"])
def test_a_version_1_surrogate_predicts_what_it_did(model, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "version_1/surrogates.zip", tmp_path)
    with np.load(tmp_path / "predictions.npz") as stored:
        predicted = ogas_hpc.load(tmp_path / model).predict({"rate": 0.3}, state=stored["state"])
        assert np.allclose(predicted.mean, stored[model], atol=1e-4)
