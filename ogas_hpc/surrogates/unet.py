"""A UNet for lines, planes and volumes of any size."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from ogas_hpc.surrogates.layers import Convolution, Film, Grid
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.networks import Block, Chain, Level, Network
from ogas_hpc.uncertainty.dropout import Dropout


def unet(
    layout: Layout, width: int, growth: Sequence[int], blocks: int, bottom: int, patch: int
) -> Network:
    def stage(place: str, grid: Grid, width: int) -> Chain:
        count = {"side": blocks, "skip": 0, "bottom": bottom}[place]
        return Chain(GatedBlock(layout, width) for _ in range(count))

    widths = [width * factor for factor in growth]
    return Network(layout, width, patch, lambda grid: Level(grid, widths, stage))


class GatedBlock(Block):
    """Multiplies features, as advection and reactions do.

    No norm hides their amplitude. The gate is bounded, or each block would square an outlier.
    """

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.film = Film(layout.conditions, width)
        self.spread = Convolution(width, 2 * width, len(layout.grid), layout.periodic)
        self.drop, self.mix = Dropout(width), nn.Linear(width, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        change: Tensor = self.mix(self.drop(functional.glu(self.spread(self.film(x, context)))))
        return x + change
