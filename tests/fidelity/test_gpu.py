import pytest
import torch

from tests.fidelity.test_learning import error, field, taught

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.mark.parametrize("method", ["flag", "pretrain", "delta"])
def test_a_gpu_learns_the_finest_level(method):
    assert error(taught(method, 80, field, (40, 24), "cuda").surrogate, field) < 0.6
