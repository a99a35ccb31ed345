"""From gradients to new weights. Every decision is a tensor, so a step never waits for the GPU."""

import math
from collections import defaultdict
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from ogas_hpc.config.training import TrainingSettings
from ogas_hpc.domain import State
from ogas_hpc.surrogates.layers import Convolution
from ogas_hpc.surrogates.surrogate import copied
from ogas_hpc.training.directions import SOAP_BETAS, SOAP_SIDE, Soap, muon

BETAS = 0.9, 0.999


class Optimiser:
    """Clips, skips what is not finite, and steps: hidden layers as matrices, the rest by Adam."""

    def __init__(self, members: nn.ModuleList, settings: TrainingSettings) -> None:
        self.settings = settings
        others, stacks = _grouped(members, matrices=settings.optimiser != "adam")
        weights = [*others, *(weight for stack in stacks for weight in stack)]
        self._others = [_real(weight.detach()) for weight in others]
        self._stacks = [[weight.detach() for weight in stack] for stack in stacks]

        # One flat gradient makes clipping one operation, and equal layers one batch.
        zeros = partial(torch.zeros, device=weights[0].device)
        sizes = [_real(weight).numel() for weight in weights]
        self.gradient, self.rate, self.samples = zeros(sum(sizes)), zeros(()), zeros(())
        for weight, part in zip(weights, self.gradient.split_with_sizes(sizes), strict=True):
            weight.grad = part.view(weight.dtype).view_as(weight)
        self._state = {
            "momentum": zeros(sum(sizes)),
            "variance": zeros(sum(sizes[: len(others)])),
            "steps": zeros(len(others)),
            "norm": zeros(()),
            "skipped": zeros(()),
        }
        shapes: list[tuple[int, ...]] = [weight.shape for weight in self._others]
        shapes += [(len(stack), *stack[0].flatten(1).shape) for stack in stacks]
        self._gradients = _views(self.gradient, shapes)
        self._momenta = _views(self._state["momentum"], shapes)
        self._variances = _views(self._state["variance"], shapes[: len(others)])
        soap = settings.optimiser == "soap"
        self._betas = SOAP_BETAS if soap else BETAS
        self._soaps = {
            index: Soap(gradient)
            for index, gradient in enumerate(self._gradients[len(others) :])
            if soap and max(gradient.shape[1:]) <= SOAP_SIDE
        }
        for index, each in self._soaps.items():
            self._state |= {f"{name}_{index}": value for name, value in each.state.items()}

    def prepare(self, step: int) -> None:
        """Do what no CUDA graph can hold. Gradients change ever more slowly, so ever less often."""
        if step % min(3 + step // 40, 25) == 1:
            for soap in self._soaps.values():
                soap.turn()

    def step(self) -> None:
        """Follow `gradient`, a sum over `samples`, at `rate`."""
        rate, decay = self.rate * self._clip(), self.settings.weight_decay
        count, (first, second) = len(self._others), self._betas
        adam(
            self._others, self._gradients[:count], self._momenta[:count], self._variances, [],
            list(self._state["steps"].unbind()), fused=True, amsgrad=False, maximize=False, lr=rate,
            beta1=first, beta2=second, eps=1e-8, weight_decay=decay, decoupled_weight_decay=True,
        )  # fmt: skip
        for index, stack in enumerate(self._stacks):
            moments = self._gradients[count + index], self._momenta[count + index]
            soap = self._soaps.get(index)
            update = rate * (soap.direction(*moments) if soap else muon(*moments, first))
            if decay:
                torch._foreach_mul_(stack, 1 - rate * decay)
            torch._foreach_sub_(stack, update.reshape(-1, *stack[0].shape).contiguous().unbind())

    def _clip(self) -> Tensor:
        """Average and clip the gradient. If it is unusable, zero it and return false."""
        moving = self._state["norm"]
        norm = torch.linalg.vector_norm(self.gradient) / self.samples
        usable: Tensor = norm.isfinite()
        clipped = torch.where(moving > 0, torch.minimum(norm, self.settings.clip * moving), norm)
        moves = usable & (norm > 0)
        self.gradient.nan_to_num_(0, 0, 0).mul_(
            torch.where(moves, clipped / norm / self.samples, 0)
        )
        followed = torch.where(moving > 0, moving.lerp(clipped, 0.05), clipped)
        moving.copy_(torch.where(moves, followed, moving))
        self._state["skipped"] += ~usable & (self.samples > 0)
        return usable

    @property
    def skipped(self) -> int:
        """Steps whose gradient was not finite."""
        return int(self._state["skipped"])

    def state(self) -> State:
        return {name: copied(value) for name, value in self._state.items()}

    def restore(self, state: State) -> None:
        for name, value in self._state.items():
            value.copy_(torch.tensor(state[name]).view_as(value))


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _views(flat: Tensor, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    parts = flat.split_with_sizes([math.prod(shape) for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


def _grouped(members: nn.ModuleList, matrices: bool) -> tuple[list[Tensor], list[list[Tensor]]]:
    """Adam's weights, and the rest in stacks of one shape. Saved states rely on this order."""
    hidden = {id(weight) for member in members for weight in _hidden_weights(member) if matrices}
    stacks: dict[torch.Size, list[Tensor]] = defaultdict(list)
    others: list[Tensor] = []
    for weight in members.parameters():
        if weight.requires_grad:
            (stacks[weight.shape] if id(weight) in hidden else others).append(weight)
    others.sort(key=lambda weight: not weight.is_complex())  # These need even offsets.
    return others, list(stacks.values())


def _hidden_weights(network: nn.Module) -> list[Tensor]:
    """The matrices between a network's first layer and its last, but for thin ones."""
    kinds = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d | Convolution
    weights = [layer.weight for layer in network.modules() if isinstance(layer, kinds)][1:-1]
    return [w for w in weights if min(w.flatten(1).shape) >= 8 and not w.is_complex()]
