"""The way of a batch to the device."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor

from ogas_hpc.domain import Array


@dataclass
class _Slot:
    tensors: list[Tensor]
    copied: torch.Event | None


class Feed:
    """Tensors of fixed shapes and addresses on the device, and the host arrays that fill them."""

    def __init__(self, shapes: list[tuple[int, ...]], device: torch.device) -> None:
        self.tensors = [torch.zeros(shape, device=device) for shape in shapes]
        if device.type == "cuda":
            # While one slot is on its way to the GPU, the next batch is gathered in another.
            slots = [
                _Slot([torch.zeros(size, pin_memory=True) for size in shapes], torch.Event(device))
                for _ in range(3)
            ]
        else:
            slots = [_Slot(self.tensors, None)]
        self._slots = itertools.cycle(slots)
        self._slot = next(self._slots)

    def arrays(self) -> list[Array]:
        if self._slot.copied:
            self._slot.copied.synchronize()  # Waits only if the host is three steps ahead.
        return [tensor.numpy() for tensor in self._slot.tensors]

    def send(self) -> None:
        if self._slot.copied:
            for there, here in zip(self.tensors, self._slot.tensors, strict=True):
                there.copy_(here, non_blocking=True)
            self._slot.copied.record()
        self._slot = next(self._slots)
