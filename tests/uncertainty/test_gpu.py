import numpy as np
import pytest
import torch

import ogas_hpc
from ogas_hpc.training.assessment.evaluation import evaluate
from tests.training import meshes
from tests.training.cases import saved
from tests.uncertainty.cases import POINT, SIZES, calibrated, learner, runs

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


def test_bands_calibrated_on_a_gpu_are_the_same_on_a_cpu(tmp_path):
    one = learner(device="cuda", dropout=0.2, scatter=True)
    surrogate, state = calibrated(one, runs(100, 4), runs(101, 9)), runs(0, 1)[0].frames[0]
    loaded = ogas_hpc.load(saved(one, tmp_path))
    there, here = (each.predict(POINT, state, level=0.9) for each in (surrogate, loaded))
    assert there.guaranteed
    assert there.spread.any()
    np.testing.assert_allclose(there.upper / SIZES, here.upper / SIZES, atol=2e-2)
    assert np.isfinite(surrogate.rollout(POINT, state, 3, level=0.9).upper).all()
    assert evaluate(surrogate, runs(102, 4), coverage=True).uncertainty.curve.scatter > 0


def test_meshes_are_calibrated_on_a_gpu():
    own = [meshes.run(seed) for seed in range(9)]
    surrogate = calibrated(meshes.learner(device="cuda", members=2), own[:2], own)
    band = surrogate.predict(POINT | {"phase": 0.5}, level=0.9, **meshes.arguments(own[0]))
    assert band.guaranteed
    assert (band.lower < band.upper).all()
