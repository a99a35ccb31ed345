"""The grid on a GPU. No other module here imports torch."""

from typing import Any

import numpy as np
import torch

from ogas_hpc.domain import Array
from ogas_hpc.pdes.grid import Field, Grid, Spectrum, Term


class TorchGrid(Grid):
    xp = torch

    def __init__(self, points: int, dimensions: int, highest: int, device: str) -> None:
        super().__init__(points, dimensions, highest)
        self._device = torch.device(device)

    def to_physical(self, spectrum: Spectrum) -> Field:
        if self.dimensions == 2:
            shape = (*spectrum.shape[:-2], self.points, self.points // 2 + 1)
            spectrum = self._padded(spectrum, spectrum.new_zeros(shape))
        return torch.fft.irfftn(spectrum, [self.points] * self.dimensions, norm="forward")

    def to_spectral(self, field: Field) -> Spectrum:
        axes = tuple(range(-self.dimensions, 0))
        return self._cropped(torch.fft.rfftn(field, dim=axes, norm="forward"))

    def array(self, values: Array) -> Any:
        return torch.tensor(values, device=self._device)

    def numpy(self, values: Any) -> Array:
        return np.asarray(values.cpu())

    def accelerate(self, term: Term) -> Term:
        return _Recorded(term) if self._device.type == "cuda" else term


class _Recorded:
    """Replays a term's kernels as one CUDA graph: launching them costs more than running them."""

    def __init__(self, term: Term) -> None:
        self._term, self._graph = term, torch.cuda.CUDAGraph()
        self._given: Spectrum = None

    def __call__(self, spectrum: Spectrum) -> Spectrum:
        if self._given is None:
            self._record(spectrum.clone())
        self._given.copy_(spectrum)
        self._graph.replay()
        return self._result.clone()

    def _record(self, given: Spectrum) -> None:
        with torch.cuda.device(given.device):
            self._term(given)  # Constants and FFT plans cannot be made while recording.
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            with torch.cuda.graph(self._graph, stream=stream):
                self._given, self._result = given, self._term(given)
