"""Networks for several fidelity levels. The last conditions say which refinements a run has had."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import torch
from torch import Tensor, nn

from ogas_hpc.domain import CampaignError
from ogas_hpc.surrogates.adapters import WholeMesh
from ogas_hpc.surrogates.kriging import CoKriging
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.points.network import Average, PointNetwork
from ogas_hpc.surrogates.stencil import Stencil

Build: TypeAlias = Callable[[Layout], nn.Module]


def levelled(build: Build, layout: Layout, method: str, levels: int) -> nn.Module:
    """Make one member. With `flag`, the level is a condition like any other."""
    if not levels or method == "flag":
        return build(layout)
    plain = replace(layout, conditions=layout.conditions - (levels - 1))
    if method == "cokriging":
        if not layout.grid:
            cause, fix = "co-kriging is for scalars, and these frames are meshes", "use delta"
            raise CampaignError(cause, fix, key="fidelity.method")
        return CoKriging(plain, levels)
    # A correction sees what it corrects: a solver's error is often a local function of its result.
    turned = tuple(tuple(plain.inputs + at for at in vector) for vector in plain.vector_outputs)
    wider = replace(
        plain,
        conditions=0,
        inputs=plain.inputs + plain.outputs,
        vector_inputs=plain.vector_inputs + turned,
    )
    corrections = levels - 1 if method == "delta" else 0
    networks = [
        build(plain),
        *((Stencil if layout.grid else build)(wider) for _ in range(corrections)),
    ]
    if layout.grid:
        return Corrected(networks, plain.conditions)
    if isinstance(networks[0], WholeMesh):
        inner = [each.get_submodule("network") for each in networks]
        return WholeMesh(Corrected(inner, plain.conditions))
    return CorrectedOnPoints(networks, plain.conditions)


class Corrected(nn.Module):
    """The cheapest level's network, plus a correction for each refinement, if there are any."""

    def __init__(self, networks: list[nn.Module], conditions: int) -> None:
        super().__init__()
        self.networks, self.conditions = nn.ModuleList(networks), conditions

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        return self.corrected(lambda network, x, told: network(x, told), x, conditions, axis=1)

    def corrected(
        self, run: Callable[..., Tensor], x: Tensor, conditions: Tensor, axis: int
    ) -> Tensor:
        told, refined = conditions[:, : self.conditions], conditions[:, self.conditions :]
        cheap, *corrections = self.networks
        y = run(cheap, x, told)
        for level, correction in enumerate(corrections):
            # Accurate runs teach only the correction, or the cheap model would learn them by heart.
            cheaper = y.detach()
            change = run(correction, torch.cat([x, cheaper.to(x.dtype)], axis), told[:, :0])
            y = torch.where(
                refined[:, level].view(-1, *[1] * (y.ndim - 1)) > 0, cheaper + change, y
            )
        return y


class CorrectedOnPoints(PointNetwork):
    def __init__(self, networks: list[nn.Module], conditions: int) -> None:
        super().__init__()
        self.inner = Corrected(networks, conditions)

    def evaluate(self, x: Tensor, conditions: Tensor, average: Average) -> Tensor:
        def run(network: PointNetwork, x: Tensor, told: Tensor) -> Tensor:
            return network.evaluate(x, told, average)

        return self.inner.corrected(run, x, conditions, axis=-1)
