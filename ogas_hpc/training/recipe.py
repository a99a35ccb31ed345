"""The training settings that a campaign may leave to us."""

from dataclasses import dataclass

import torch

from ogas_hpc.config import Campaign
from ogas_hpc.config.references import is_reference

PAPER_RATES = {"unet": 3e-4, "fno": 5e-4, "scot": 6e-4}


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    bf16: bool
    compile: bool
    cuda_graphs: bool

    @classmethod
    def of(cls, campaign: Campaign, device: torch.device) -> "Recipe":
        given, surrogate = campaign.training, campaign.surrogate
        gpu, built_in = device.type == "cuda", not is_reference(surrogate.model)
        large = built_in and surrogate.size == "paper"
        if large and given.optimiser == "adam":
            rate = PAPER_RATES[surrogate.model]
        else:
            rate = 1e-2 if built_in and not large else 1e-3
        return cls(
            learning_rate=given.learning_rate or rate,
            bf16=_either(given.bf16, gpu and large and torch.cuda.is_bf16_supported(False)),
            compile=_either(given.compile, gpu and large),
            cuda_graphs=gpu and _either(given.cuda_graphs, built_in),
        )


def _either(given: bool | None, default: bool) -> bool:
    return default if given is None else given
