"""From `sampler.method` to a sampler."""

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Problem
from ogas_hpc.samplers.baselines import Breed, Fixed, Pool
from ogas_hpc.samplers.custom import Custom
from ogas_hpc.samplers.interface import Disagreement, Sampler


def build(
    campaign: Campaign, problem: Problem, disagreement: Disagreement, device: str = "cpu"
) -> Sampler:
    match campaign.sampler.method:
        case "ogas":
            from ogas_hpc.samplers.ogas import Ogas

            return Ogas(campaign, problem.space, device)
        case "sbal" | "top-k":
            return Pool(campaign, problem.space, disagreement)
        case "breed":
            return Breed(campaign, problem.space)
        case "uniform" | "sobol":
            return Fixed(campaign, problem.space)
        case _:
            return Custom(campaign, problem, disagreement, device)
