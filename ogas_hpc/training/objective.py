"""The multi-step loss, and each sample's score."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ogas_hpc.config import Campaign
from ogas_hpc.config.references import is_reference
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.surrogates.ensemble import Ensemble
from ogas_hpc.surrogates.normalisation import mean_square, relative_error
from ogas_hpc.surrogates.points.network import Across, alone
from ogas_hpc.training.own_loss import OwnLoss
from ogas_hpc.uncertainty import scatter


class Objective(nn.Module):
    def __init__(self, ensemble: Ensemble, campaign: Campaign) -> None:
        super().__init__()
        self.ensemble, self.settings = ensemble, campaign.training
        self.random = is_reference(campaign.surrogate.model) or bool(campaign.surrogate.dropout)
        self.across: Across = alone
        self.signal = campaign.sampler.signal
        self.by_quantity = self.signal in campaign.quantities
        self.first = torch.zeros(())
        """The last call's first predicted frames, if a quantity scores them."""
        loss = campaign.training.loss
        self.own_loss = OwnLoss(loss, ensemble.normalisation) if is_reference(loss) else None

    def forward(
        self, windows: Tensor, conditions: Tensor, targets: Tensor, *mesh: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each sample's loss and score. `targets` counts its real predicted frames."""
        frames, axes = self.ensemble.normalisation(windows), windows.ndim - 2
        cloud = Cloud(*mesh) if mesh else None
        shares = self.ensemble.shares(cloud, self.across)
        states = frames[:, 0].expand(len(self.ensemble.members), *frames[:, 0].shape)
        losses = scores = windows.new_zeros(len(windows))
        for time, target in enumerate(frames[:, 0 if self.ensemble.steady else 1 :].unbind(1)):
            previous, real = states, time < targets
            states = self._advance(states, conditions, cloud)
            if self.by_quantity and time == 0:
                self.first = states.detach().mean(0)
            loss = errors = relative_error(states, target, axes, shares, self.across)
            if self.settings.loss == "mse":
                loss = mean_square(states - target, axes, shares)
            if self.own_loss:
                loss = self.own_loss(states, target, previous, conditions, shares, real)
            if self.ensemble.scatter is not None and not time:
                noise = self.ensemble.scatter_of(previous[0], conditions, cloud)
                loss = loss + scatter.loss(noise, states, target, shares)
            if self.signal == "uncertainty":
                errors = mean_square(states - states.mean(0), axes, shares)
            losses = losses + torch.where(real, loss.mean(0), 0)
            scores = torch.where(real, errors.detach().mean(0), scores)
        return self.across(losses) / targets.clamp(min=1), self.across(scores)

    def _advance(self, states: Tensor, conditions: Tensor, cloud: Cloud | None) -> Tensor:
        bf16 = self.settings.bf16
        with torch.autocast(states.device.type, torch.bfloat16, bf16, cache_enabled=False):
            if self.settings.recompute:
                states = checkpoint(
                    self.ensemble,
                    states,
                    conditions,
                    cloud,
                    use_reentrant=False,
                    preserve_rng_state=self.random,
                )
            else:
                states = self.ensemble(states, conditions, cloud)
        return states
