import pytest
import torch
from torch.testing import assert_close

from ogas_hpc.surrogates.points import NETWORKS
from ogas_hpc.training import acceleration
from tests.points.cases import inputs_of, layout_of, shaken

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.mark.parametrize("model", NETWORKS)
def test_a_recorded_pass_on_a_gpu_gives_a_cpus_outputs_and_gradients(model):
    layout = layout_of()
    on_cpu, on_gpu = shaken(model, layout), shaken(model, layout).cuda()
    inputs = inputs_of(layout)
    moved = tuple(tensor.cuda() for tensor in inputs)
    acceleration.record_passes(on_gpu, moved)
    expected, found = on_cpu(*inputs), on_gpu(*moved)
    for result in (expected, found):
        result.square().sum().backward()
    assert_close(found.cpu(), expected)
    for there, here in zip(on_gpu.parameters(), on_cpu.parameters(), strict=True):
        assert_close(there.grad.cpu(), here.grad)
