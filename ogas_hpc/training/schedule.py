"""The learning rate, which depends on nothing but the campaign and the step."""

import math

from ogas_hpc.config import Campaign
from ogas_hpc.config.references import is_reference

LAPTOP_RATES = {"soap": 2e-2, "muon": 1e-2, "adam": 5e-3}
PAPER_RATES = {"unet": 3e-4, "fno": 5e-4, "scot": 6e-4}


def learning_rate(campaign: Campaign, step: int) -> float:
    """A linear rise, then a cosine."""
    peak, steps = campaign.training.learning_rate or _usual_peak(campaign), campaign.budget.steps
    rising = math.ceil(campaign.training.warmup * steps)
    if step < rising:
        return peak * (step + 1) / rising
    return peak * (1 + math.cos(math.pi * min((step - rising) / max(steps - rising, 1), 1))) / 2


def _usual_peak(campaign: Campaign) -> float:
    surrogate = campaign.surrogate
    if is_reference(surrogate.model):
        return 1e-3
    optimiser = campaign.training.optimiser
    if surrogate.size == "laptop":
        return LAPTOP_RATES[optimiser]
    adam = optimiser == "adam"
    return PAPER_RATES.get(surrogate.model, PAPER_RATES["unet"]) if adam else 1e-3
