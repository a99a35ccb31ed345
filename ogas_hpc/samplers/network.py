"""What the generator and the classifier share. Both see only the columns that are steered."""

import numpy as np
import torch
from torch import Tensor, nn

from ogas_hpc.domain import Array, State


class Network(nn.Module):
    optimiser: torch.optim.Optimizer

    def prepare(self, device: str, learning_rate: float) -> None:
        self.device = torch.device(device)
        self.to(self.device)
        self.optimiser = torch.optim.Adam(self.parameters(), learning_rate, (0.9, 0.99), fused=True)

    def tensor(self, array: Array) -> Tensor:
        """Random numbers come from NumPy too, so that all devices draw the same ones."""
        kind = torch.float32 if array.dtype.kind in "fb" else torch.int64
        return torch.tensor(array, dtype=kind).to(self.device, non_blocking=True)

    def descend(self, loss: Tensor) -> None:
        self.optimiser.zero_grad()
        torch.autograd.backward(loss)
        self.optimiser.step()

    def state(self) -> State:
        moments = [_arrays(self.optimiser.state.get(p, {})) for p in self.parameters()]
        return {"weights": _arrays(self.state_dict()), "moments": moments}

    def restore(self, state: State) -> None:
        self.load_state_dict(_tensors(state["weights"]))
        moments = {i: _tensors(moment) for i, moment in enumerate(state["moments"]) if moment}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})


def read_columns(layer: nn.Linear, values: Tensor, columns: Tensor) -> Tensor:
    """Apply `layer` as if all other inputs were zero."""
    return nn.functional.linear(values, layer.weight[:, columns], layer.bias)


def _arrays(tensors: dict[str, Tensor]) -> State:
    return {name: np.array(tensor.numpy(force=True)) for name, tensor in tensors.items()}


def _tensors(arrays: State) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
