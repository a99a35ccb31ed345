"""A user's loss, "file.py:loss"."""

import torch
from torch import Tensor

from ogas_hpc.physics.functions import UsersFunction
from ogas_hpc.surrogates.normalisation import Normalisation

_EXTRAS = ("previous", "conditions", "weights", "mean", "scale")


class OwnLoss:
    def __init__(self, reference: str, normalisation: Normalisation) -> None:
        self._normalisation = normalisation
        self._function = UsersFunction(reference, "training.loss")
        fix = f"write a function of prediction and target, and any of {', '.join(_EXTRAS)}"
        self._function.require(2, _EXTRAS, fix)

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
            loss = self._function(prediction, target, **extras)
            if not isinstance(loss, Tensor) or loss.shape != (len(target),):
                found = tuple(loss.shape) if isinstance(loss, Tensor) else type(loss).__name__
                fix = "return a tensor with one value for each sample, as with .flatten(1).mean(1)"
                raise self._function.refusal(f"gave {found} for {len(target)} samples", fix)
            if not loss.requires_grad:
                raise self._function.refusal(
                    "has no gradient", "compute it from prediction, in torch"
                )
            losses.append(loss)
        return torch.stack(losses)
