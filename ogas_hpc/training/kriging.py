"""Training by co-kriging, in place of gradient steps."""

import torch

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Batch, Problem
from ogas_hpc.surrogates.kriging import CoKriging
from ogas_hpc.training.learner import Learner

_GROWTH = 1.25
"""Co-kriging is fitted again whenever a level's runs have grown by this factor."""


def learner_for(campaign: Campaign, problem: Problem, device: torch.device) -> Learner:
    kind = Kriger if problem.levels and campaign.fidelity.method == "cokriging" else Learner
    return kind(campaign, problem, device)


class Kriger(Learner):
    """A step takes in a batch's new runs. It follows no gradient."""

    def __init__(self, campaign: Campaign, problem: Problem, device: torch.device) -> None:
        super().__init__(campaign, problem, device)
        model = self._ensemble.members[0]
        assert isinstance(model, CoKriging)
        self._model, self._fitted = model, [0] * len(model.levels)

    def train(self, batch: Batch | None) -> None:
        usable, model = self._load(batch), self._model
        windows, conditions, *_ = self._feed.tensors
        with torch.no_grad():
            results = torch.cat([torch.stack(self._objective(*p), 1) for p in self._pieces])
            for row in usable:
                model.add(conditions[row], self._ensemble.normalisation(windows[row, 0]))
        self.surrogate.step += 1
        growth = 1 if self.step >= self._campaign.budget.steps else _GROWTH
        counts = [int(level.count) for level in model.levels]
        if grown := [at for at, count in enumerate(counts) if count > growth * self._fitted[at]]:
            model.fit(self._ensemble.normalisation(torch.zeros(model.shape)), lowest=grown[0])
            self._fitted[grown[0] :] = counts[grown[0] :]
        if batch is not None:
            self._results.append((batch.simulations[usable], batch.units[usable], usable, results))
