"""The baseline: each point on its own, blind to the rest of the mesh."""

from torch import Tensor, nn

from ogas_hpc.surrogates.layers import zeroed
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.networks import Chain
from ogas_hpc.surrogates.points.layers import Context, Perceptron, Stem
from ogas_hpc.surrogates.points.network import Average, PointNetwork


class CoordinateMLP(PointNetwork):
    def __init__(self, layout: Layout, width: int, blocks: int) -> None:
        super().__init__()
        self.stem = Stem(layout, width)
        self.context = Context(layout.conditions)
        self.blocks = Chain(Perceptron(layout.conditions, width) for _ in range(blocks))
        self.head = zeroed(nn.Linear(width, layout.outputs))

    def evaluate(self, x: Tensor, conditions: Tensor, average: Average) -> Tensor:
        conditions = 2 * conditions - 1
        return self.head.forward(self.blocks(self.stem(x, conditions), self.context(conditions)))
