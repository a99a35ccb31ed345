"""Which network a surrogate is made of. Saved with it, so that later defaults cannot change it."""

from collections.abc import Callable
from typing import Any

import torch
from msgspec import Struct
from torch import nn

from ogas_hpc.config.references import import_reference, is_reference, split_reference
from ogas_hpc.config.training import SurrogateSettings
from ogas_hpc.domain import CampaignError
from ogas_hpc.surrogates.fno import fno
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.scot import scot
from ogas_hpc.surrogates.unet import unet

NETWORKS: dict[str, Callable[..., nn.Module]] = {"unet": unet, "fno": fno, "scot": scot}

SIZES: dict[tuple[str, str], dict[str, Any]] = {
    ("unet", "laptop"): {"width": 16, "growth": [1, 2, 2], "blocks": 1, "bottom": 2, "patch": 2},
    ("unet", "paper"): {
        "width": 8, "growth": [1, 2, 4, 8, 16], "blocks": 2, "bottom": 6, "patch": 1,
    },
    ("fno", "laptop"): {"width": 24, "modes": [16, 8, 4], "blocks": 3, "patch": 2},
    ("fno", "paper"): {"width": 32, "modes": [60, 60, 12], "blocks": 4, "patch": 1},
    ("scot", "laptop"): {
        "width": 32, "stages": 2, "depth": 2, "heads": 2, "skips": 1, "window": [8, 4, 4],
        "patch": 4,
    },
    ("scot", "paper"): {
        "width": 144, "stages": 4, "depth": 4, "heads": 3, "skips": 2, "window": [8, 8, 4],
        "patch": 8,
    },
}  # fmt: skip


class Architecture(Struct, frozen=True):
    model: str
    members: int
    sizes: dict[str, Any]

    @classmethod
    def of(cls, settings: SurrogateSettings) -> "Architecture":
        sizes = SIZES.get((settings.model, settings.size), {})
        if sizes and settings.width:
            sizes = sizes | {"width": settings.width}
        return cls(settings.model, settings.members, sizes)

    def build(self, layout: Layout) -> nn.Module:
        """Make one member."""
        if is_reference(self.model):
            return _build_users(self.model, layout)
        if self.model not in NETWORKS:
            raise _refusal(
                f"there is no model {self.model!r}",
                f'use one of {", ".join(NETWORKS)}, or "file.py:build"',
            )
        if not 1 <= len(layout.grid) <= 3:
            raise _refusal(
                f"{self.model} needs a grid of one to three axes, not {len(layout.grid)}",
                "yield frames of shape (channels, *grid), or bring a model of your own",
            )
        return NETWORKS[self.model](layout, **self.sizes)


def _build_users(reference: str, layout: Layout) -> nn.Module:
    file, _ = split_reference(reference)
    if not file.is_file():
        raise _refusal(
            f"the model is built by {file}, which is not there",
            'put it back, or say where it is: load(directory, model="file.py:build")',
        )
    try:
        network = import_reference(reference)(layout)
        if not isinstance(network, nn.Module):
            raise TypeError(f"it returned {type(network).__name__}, not a torch.nn.Module")
        if not any(weight.requires_grad for weight in network.parameters()):
            raise ValueError("it has no weights to train")
        with torch.no_grad():
            inputs = torch.zeros(2, layout.inputs, *layout.grid), torch.zeros(2, layout.conditions)
            shape, wanted = network.eval()(*inputs).shape, (2, layout.outputs, *layout.grid)
        if shape != wanted:
            raise ValueError(f"a batch of two gave shape {tuple(shape)}, not {wanted}")
    except Exception as error:
        raise _refusal(
            f"{reference} failed on {layout}: {type(error).__name__}: {error}",
            "build(layout) must return a module whose forward(x, conditions) maps "
            "(batch, inputs, *grid) and (batch, conditions) to (batch, outputs, *grid)",
        ) from error
    return network


def _refusal(cause: str, fix: str) -> CampaignError:
    return CampaignError(cause, fix, key="surrogate.model")
