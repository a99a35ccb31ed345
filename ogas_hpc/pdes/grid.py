"""A periodic grid, its Fourier modes, and the transforms between the two."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ogas_hpc.domain import Array

Field: TypeAlias = Any
"""Values of shape (simulation, channel, *grid): a NumPy array or, on a GPU, a tensor."""
Spectrum: TypeAlias = Any
"""The amplitudes of a field's modes, (simulation, channel, *modes), in the order of `rfftn`."""
Term: TypeAlias = Callable[[Spectrum], Spectrum]


class Grid(ABC):
    """Spectra hold only the modes |m| <= `highest`, so dealiasing saves work."""

    xp: Any = np
    """The array library."""

    def __init__(self, points: int, dimensions: int, highest: int) -> None:
        self.points, self.dimensions, self.highest = points, dimensions, highest
        self._half, self._whole = np.r_[: highest + 1.0], np.r_[: highest + 1.0, -highest:0]

    @cached_property
    def modes(self) -> list[Spectrum]:
        """The mode numbers along each axis, in double precision."""
        axes = np.meshgrid(*[self._whole] * (self.dimensions - 1), self._half, indexing="ij")
        return [self.array(axis[None, None]) for axis in axes]

    @abstractmethod
    def to_physical(self, spectrum: Spectrum) -> Field: ...

    @abstractmethod
    def to_spectral(self, field: Field) -> Spectrum: ...

    def array(self, values: Array) -> Any:
        return values

    def numpy(self, values: Any) -> Array:
        return np.asarray(values)

    def column(self, values: Array) -> Any:
        """Let values whose last axis is the simulation broadcast against spectra."""
        return self.array(values.reshape(*values.shape, 1, *[1] * self.dimensions))

    def constant(self, values: Any) -> Spectrum:
        """Prepare a factor of spectra: products of like types are the quickest."""
        return self.xp.asarray(values, dtype=self.xp.complex64)

    def accelerate(self, term: Term) -> Term:
        return term

    def _padded(self, spectrum: Spectrum, zeros: Spectrum) -> Spectrum:
        count = self.highest + 1
        zeros[..., :count, :count] = spectrum[..., :count, :]
        zeros[..., 1 - count :, :count] = spectrum[..., count:, :]
        return zeros

    def _cropped(self, spectrum: Spectrum) -> Spectrum:
        count = self.highest + 1
        if self.dimensions == 1:
            return spectrum[..., :count]
        rows = spectrum[..., :count, :count], spectrum[..., 1 - count :, :count]
        return self.xp.concatenate(rows, axis=-2)


class MatrixGrid(Grid):
    """On small grids, products with the Fourier matrices are quicker than FFTs."""

    def __init__(self, points: int, dimensions: int, highest: int) -> None:
        super().__init__(points, dimensions, highest)
        phase = 2j * math.pi * np.arange(points)[:, None] / points
        self._from_x = self.constant(np.exp(phase * self._whole))
        self._to_x = self._from_x.conj().T.copy() / points
        # Along the last axis, real and imaginary parts are taken as neighbouring real numbers.
        waves = self.constant(np.exp(-phase * self._half))
        self._to_last = waves.view(np.float32) / points
        waves[:, 1:] *= 2
        self._from_last = waves.view(np.float32).T.copy()

    def to_physical(self, spectrum: Spectrum) -> Field:
        if self.dimensions == 2:
            spectrum = self._from_x @ spectrum
        return spectrum.view(np.float32) @ self._from_last

    def to_spectral(self, field: Field) -> Spectrum:
        spectrum = (field @ self._to_last).view(np.complex64)
        return self._to_x @ spectrum if self.dimensions == 2 else spectrum


class FFTGrid(Grid):
    """FFTs, one axis at a time, so that the columns of dropped modes are skipped."""

    def __init__(self, points: int, dimensions: int, highest: int, threads: int) -> None:
        from scipy import fft  # Slow to import, and small grids do without it.

        super().__init__(points, dimensions, highest)
        self._fft = fft
        self._options = {"norm": "forward", "workers": threads}

    def to_physical(self, spectrum: Spectrum) -> Field:
        if self.dimensions == 2:
            shape = (*spectrum.shape[:-2], self.points, self.points // 2 + 1)
            spectrum = self._padded(spectrum, np.zeros(shape, np.complex64))
            columns = spectrum[..., : self.highest + 1]
            result = self._fft.ifft(columns, axis=-2, overwrite_x=True, **self._options)
            if not np.may_share_memory(result, columns):
                spectrum = result  # SciPy may work in place, which keeps the padding, or not.
        return self._fft.irfft(spectrum, self.points, **self._options)

    def to_spectral(self, field: Field) -> Spectrum:
        spectrum = self._fft.rfft(field, **self._options)[..., : self.highest + 1]
        if self.dimensions == 2:
            spectrum = self._fft.fft(spectrum, axis=-2, overwrite_x=True, **self._options)
        return self._cropped(spectrum)
