"""The way of a batch to the device."""

import itertools

import torch
from torch import Tensor

from ogas_hpc.domain import Array, Shape


class Feed:
    """Tensors of fixed shapes and addresses, and the host arrays that fill them."""

    def __init__(self, shapes: list[Shape], device: torch.device) -> None:
        self.tensors = [torch.zeros(shape, device=device) for shape in shapes]

    def arrays(self) -> list[Array]:
        return [tensor.numpy() for tensor in self.tensors]

    def send(self) -> None:
        """Make `tensors` hold what was written to `arrays`. On a CPU they are the same memory."""


class GpuFeed(Feed):
    """A batch crosses on a stream of its own, while the step before it still reads `tensors`."""

    def __init__(self, shapes: list[Shape], device: torch.device) -> None:
        super().__init__(shapes, device)
        self._landed = [torch.zeros_like(tensor) for tensor in self.tensors]
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._stream.wait_stream(torch.cuda.current_stream())
        self._slots = itertools.cycle([_slot(shapes) for _ in range(3)])
        self._pinned, self._used = next(self._slots)

    def arrays(self) -> list[Array]:
        self._used.synchronize()  # Waits only if the host is three steps ahead.
        return [tensor.numpy() for tensor in self._pinned]

    def send(self) -> None:
        with torch.cuda.stream(self._stream):
            _copy(self._landed, self._pinned)
        torch.cuda.current_stream().wait_stream(self._stream)
        _copy(self.tensors, self._landed)
        self._used.record()
        self._stream.wait_event(self._used)  # The next batch lands in the same place.
        self._pinned, self._used = next(self._slots)


def _slot(shapes: list[Shape]) -> tuple[list[Tensor], torch.cuda.Event]:
    used = torch.cuda.Event()  # type: ignore[no-untyped-call]
    return [torch.zeros(shape, pin_memory=True) for shape in shapes], used


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source, non_blocking=True)
