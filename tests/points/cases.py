"""Point networks with random weights, and inputs for them."""

import torch

from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.points import NETWORKS, SIZES


def layout_of(dimensions=2, conditions=3):
    """Inputs: positions, a scalar, a vector. Outputs: a vector, a scalar."""
    return Layout(
        inputs=2 * dimensions + 1,
        outputs=dimensions + 1,
        conditions=conditions,
        grid=(),
        periodic=False,
        dimensions=dimensions,
        vector_inputs=(tuple(range(dimensions + 1, 2 * dimensions + 1)),),
        vector_outputs=(tuple(range(dimensions)),),
    )


def shaken(model, layout, **sizes):
    torch.manual_seed(0)
    network = NETWORKS[model](layout, **SIZES[model, "laptop"] | {"width": 16} | sizes).double()
    with torch.no_grad():
        for weight in network.parameters():
            weight.add_(0.1 * torch.randn_like(weight))
    return network


def inputs_of(layout, batch=2, points=24):
    draw = {"generator": torch.Generator().manual_seed(1), "dtype": torch.float64}
    return (
        torch.randn(batch, layout.inputs, points, **draw),
        torch.rand(batch, layout.conditions, **draw),
        torch.rand(batch, points, **draw),
    )
