import numpy as np
import pytest
import torch

from ogas_hpc.training import optimiser
from ogas_hpc.training.directions import Soap
from tests.training.cases import learner_of, trained, weights


def test_turning_the_axes_speeds_up_a_badly_scaled_problem():
    def loss_left(turning):
        torch.manual_seed(0)
        inputs = torch.linalg.qr(torch.randn(16, 16)).Q * torch.logspace(0, -3, 16)
        error, momentum = torch.randn(1, 8, 16), torch.zeros(1, 8, 16)
        soap = Soap(error)
        for step in range(600):
            error -= 0.1 * (1 - step / 600) * soap.direction(error @ inputs @ inputs.T, momentum)
            if turning and step % 3 == 0:
                soap.turn()
        return (error @ inputs).square().sum()

    assert loss_left(turning=True) < loss_left(turning=False) / 10


@pytest.mark.parametrize("size", [0, 1e-30, 1e17])
def test_soap_stays_finite_at_any_size_of_gradient(size):
    torch.manual_seed(0)
    gradient = size * torch.randn(2, 8, 1) @ torch.randn(2, 1, 12)
    soap, momentum = Soap(gradient), torch.zeros_like(gradient)
    for _ in range(4):
        direction = soap.direction(gradient, momentum)
        soap.turn()
        assert direction.square().mean() <= 4
    assert bool(direction.any()) == bool(size)


def test_wide_matrices_are_left_to_muon(monkeypatch):
    usual = learner_of().state()["optimiser"]
    monkeypatch.setattr(optimiser, "SOAP_SIDE", 0)
    wide = learner_of()
    before = weights(wide)
    assert set(wide.state()["optimiser"]) == set(learner_of(optimiser="muon").state()["optimiser"])
    assert set(wide.state()["optimiser"]) < set(usual)
    assert np.mean(weights(trained(wide, 5)) != before) > 0.9
