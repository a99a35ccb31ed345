import pytest
import torch
from torch.testing import assert_close

from ogas_hpc.surrogates.points import NETWORKS, SIZES
from tests.points.cases import inputs_of, layout_of, shaken

every_model = pytest.mark.parametrize("model", NETWORKS)
LAYOUT = layout_of()


@pytest.mark.parametrize(("model", "size"), SIZES)
@pytest.mark.parametrize(("dimensions", "conditions"), [(1, 2), (3, 0)])
def test_a_new_network_gives_zeros_and_trains_all_its_weights(model, size, dimensions, conditions):
    layout = layout_of(dimensions, conditions)
    network = NETWORKS[model](layout, **SIZES[model, size] | {"width": 20, "blocks": 2})
    result = network(*(tensor.float() for tensor in inputs_of(layout)))
    assert_close(result, torch.zeros(2, layout.outputs, 24))
    result.sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())


@every_model
@pytest.mark.parametrize("training", [True, False])
def test_queries_in_chunks_give_the_whole_meshs_result(model, training):
    network, (x, conditions, nodes) = shaken(model, LAYOUT).train(training), inputs_of(LAYOUT)
    summary = network.summarise(x, conditions, nodes)
    chunks = [network.query(chunk, conditions, summary) for chunk in x.split([1, 7, 16], -1)]
    assert_close(torch.cat(chunks, -1), network(x, conditions, nodes))


@every_model
def test_a_point_of_twice_the_weight_counts_as_two_at_any_scale(model):
    network, (x, conditions, nodes) = shaken(model, LAYOUT), inputs_of(LAYOUT)
    twice = torch.cat([x, x[..., :5]], -1), conditions, torch.cat([nodes, nodes[:, :5]], -1)
    nodes[:, :5] *= 2
    assert_close(network(*twice)[..., :24], network(x, conditions, 1e-9 * nodes))


@every_model
def test_rows_with_no_weight_leave_gradients_finite(model):
    network, (x, conditions, nodes) = shaken(model, LAYOUT), inputs_of(LAYOUT)
    network(0 * x, conditions, 0 * nodes).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@every_model
def test_second_derivatives_in_space_match_differences(model):
    network, (x, conditions, nodes) = shaken(model, LAYOUT).eval(), inputs_of(LAYOUT)
    summary, step = network.summarise(x, conditions, nodes), torch.zeros_like(x)
    step[:, 0] = 1e-4
    below, here, above = (
        network.query(x.requires_grad_() + k * step, conditions, summary)[:, 0] for k in (-1, 0, 1)
    )
    (slope,) = torch.autograd.grad(here.sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope[:, 0].sum(), x)
    assert_close(curvature[:, 0], (below - 2 * here + above) / 1e-8, rtol=1e-4, atol=1e-4)


def test_transolvers_slices_are_drawn_in_training_only():
    network, inputs = shaken("transolver", LAYOUT), inputs_of(LAYOUT)
    drawn, set_ = network(*inputs), network.eval()(*inputs)
    assert not torch.allclose(drawn, set_)
    assert torch.equal(network(*inputs), set_)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("mirror", [1, -1])
def test_the_equivariant_model_turns_and_mirrors_with_its_mesh(dimensions, mirror):
    layout, d = layout_of(dimensions), dimensions
    network, (x, conditions, nodes) = shaken("equivariant", layout), inputs_of(layout)
    turn = torch.linalg.qr(torch.randn(d, d, dtype=torch.float64)).Q
    turn[0] *= mirror * torch.det(turn)
    moved = torch.cat([turn @ x[:, :d], x[:, d : d + 1], turn @ x[:, d + 1 :]], 1)
    before = network(x, conditions, nodes)
    assert before.std(-1).min() > 0.01
    expected = torch.cat([turn @ before[:, :d], before[:, d:]], 1)
    assert_close(network(moved, conditions, nodes), expected, rtol=0, atol=1e-12)


@pytest.mark.slow
@every_model
def test_an_exported_network_takes_any_number_of_points(model):
    network, points = shaken(model, LAYOUT).eval(), torch.export.Dim("points")
    shapes = {2: points}, None, {1: points}
    exported = torch.export.export(network, inputs_of(LAYOUT), dynamic_shapes=shapes).module()
    other = inputs_of(LAYOUT, points=51)
    assert_close(exported(*other), network(*other))
