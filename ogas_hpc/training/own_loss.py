"""A user's loss, "file.py:loss"."""

import inspect

import torch
from torch import Tensor

from ogas_hpc.config.references import import_reference
from ogas_hpc.domain import CampaignError
from ogas_hpc.surrogates.normalisation import Normalisation

_EXTRAS = ("previous", "conditions", "weights", "mean", "scale")


class OwnLoss:
    def __init__(self, reference: str, normalisation: Normalisation) -> None:
        self._normalisation = normalisation
        try:
            self._function = import_reference(reference)
            signature = inspect.signature(self._function)
            self._wanted = [name for name in _EXTRAS if name in signature.parameters]
            signature.bind(None, None, **dict.fromkeys(self._wanted))
        except Exception as error:
            fix = f"write a function of prediction and target, and any of {', '.join(_EXTRAS)}"
            raise _refusal(f"{reference} cannot be used: {error!r}", fix) from error

    def __call__(
        self,
        states: Tensor,
        target: Tensor,
        previous: Tensor,
        conditions: Tensor,
        shares: Tensor | None,
        real: Tensor,
    ) -> Tensor:
        """Each member's loss for each sample. Samples that are not `real` only pad the batch."""
        # Padding is all zeros, where a relative loss has no finite gradient.
        real = real.view(-1, *[1] * (target.ndim - 1))
        states, previous = (torch.where(real, each, each.detach()) for each in (states, previous))
        mean, scale = self._normalisation.mean, self._normalisation.scale
        weights = target.new_ones(()) if shares is None else shares
        losses = []
        for prediction, before in zip(states, previous, strict=True):
            extras = dict(zip(_EXTRAS, (before, conditions, weights, mean, scale), strict=True))
            loss = self._function(prediction, target, **{key: extras[key] for key in self._wanted})
            if not isinstance(loss, Tensor) or loss.shape != (len(target),):
                found = tuple(loss.shape) if isinstance(loss, Tensor) else type(loss).__name__
                fix = "return a tensor with one value for each sample, as with .flatten(1).mean(1)"
                raise _refusal(f"for {len(target)} samples, the loss gave {found}", fix)
            if not loss.requires_grad:
                raise _refusal("the loss has no gradient", "compute it from prediction, in torch")
            losses.append(loss)
        return torch.stack(losses)


def _refusal(cause: str, fix: str) -> CampaignError:
    return CampaignError(cause, fix, key="training.loss")
