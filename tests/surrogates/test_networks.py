import numpy as np
import pytest
import torch
from torch.nn import functional

from ogas_hpc.config.training import SurrogateSettings
from ogas_hpc.surrogates import Layout
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.surrogates.fno import Transform
from ogas_hpc.surrogates.layers import Convolution, Position
from ogas_hpc.surrogates.scot import Windows

MODELS = ["unet", "fno", "scot"]


def network(model, grid, periodic):
    """With its zeroed layers woken up, but blind to position."""
    torch.manual_seed(0)
    settings = SurrogateSettings(model=model, width=6)
    built = Architecture.of(settings).build(Layout(2, 3, 1, grid, periodic))
    for layer in built.modules():
        if isinstance(layer, torch.nn.Linear) and not isinstance(layer, Position):
            layer.reset_parameters()
    return built


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("grid", [(1,), (2,), (67,), (1, 9), (35, 3), (3, 5, 17)])
def test_any_grid_fits_and_every_weight_gets_a_gradient(model, periodic, grid):
    built = network(model, grid, periodic)
    output = built(torch.randn(2, 2, *grid), torch.rand(2, 1))
    assert output.shape == (2, 3, *grid)
    output.square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in built.parameters())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("periodic", [True, False])
def test_only_a_periodic_grid_wraps_around(model, periodic):
    built, x, conditions = (
        network(model, (128,), periodic),
        torch.randn(1, 2, 128),
        torch.ones(1, 1),
    )
    shifted_first = built(x.roll(64, -1), conditions)
    assert torch.allclose(shifted_first, built(x, conditions).roll(64, -1), atol=1e-5) == periodic


@pytest.mark.parametrize("model", MODELS)
def test_a_far_outlier_gives_an_output_in_proportion(model):
    output = network(model, (64,), True)(1e6 * torch.randn(1, 2, 64), torch.ones(1, 1))
    assert output.abs().max() < 1e8


@pytest.mark.slow
@pytest.mark.parametrize(("model", "millions"), [("unet", 2.3), ("fno", 29.5), ("scot", 184)])
def test_paper_sizes_have_about_the_papers_weights(model, millions):
    architecture = Architecture.of(SurrogateSettings(model=model, size="paper"))
    with torch.device("meta"):
        built = architecture.build(Layout(1, 1, 1, (256, 256), True))
    # The paper counts a complex weight once.
    count = sum(
        w.numel() / (2 if "spectral" in name else 1) for name, w in built.named_parameters()
    )
    assert count / 1e6 == pytest.approx(millions, rel=0.11)


@pytest.mark.parametrize("grid", [(1,), (5,), (2, 3), (3, 1, 4)])
def test_wrapped_convolution_and_its_gradient_match_torchs_padding(grid):
    layer = Convolution(2, 3, len(grid), periodic=True)
    x = torch.randn(2, *grid, 2, requires_grad=True)
    wide = functional.pad(x.movedim(-1, 1), [1, 1] * len(grid), mode="circular")
    convolve = getattr(functional, f"conv{len(grid)}d")
    ours, torchs = layer(x), convolve(wide, layer.weight.movedim(-1, 1)).movedim(1, -1)
    torch.testing.assert_close(ours, torchs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, torchs)))


def test_the_spectral_transform_gives_the_lowest_modes_of_an_fft():
    x = torch.randn(1, 12, 9, 1)
    ours = Transform((12, 9), modes=3, periodic=True)(x).view(3, 6, 2).numpy()
    expected = np.fft.fft2(x[0, ..., 0].numpy(), norm="ortho")[:3, range(-3, 3)]
    np.testing.assert_allclose(ours[..., 0] + 1j * ours[..., 1], expected, atol=1e-5)


@pytest.mark.parametrize(("periodic", "seen"), [(True, {6, 7, 0, 1}), (False, {0, 1})])
def test_a_shifted_window_joins_the_edges_only_of_a_periodic_grid(periodic, seen):
    windows = Windows((8,), side=4, shifted=True, periodic=periodic)
    cells = windows(torch.arange(8).view(1, 8, 1))[0, 0, :, 0]
    assert set(cells[windows.mask[0, 0, cells.argmin()] == 0].tolist()) == seen
