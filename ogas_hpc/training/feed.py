"""The way of a batch to the device."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor

from ogas_hpc.domain import Array


@dataclass
class _Slot:
    tensors: list[Tensor]
    copied: torch.cuda.Event | None


def _pinned(shapes: list[tuple[int, ...]]) -> _Slot:
    copied = torch.cuda.Event()  # type: ignore[no-untyped-call]
    return _Slot([torch.zeros(shape, pin_memory=True) for shape in shapes], copied)


class Feed:
    """Tensors of fixed shapes and addresses on the device, and the host arrays that fill them."""

    def __init__(self, shapes: list[tuple[int, ...]], device: torch.device) -> None:
        self.tensors = [torch.zeros(shape, device=device) for shape in shapes]
        # While one slot is on its way to a GPU, the next batch is gathered in another.
        on_gpu = device.type == "cuda"
        slots = [_pinned(shapes) for _ in range(3)] if on_gpu else [_Slot(self.tensors, None)]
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
