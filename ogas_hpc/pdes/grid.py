"""A periodic grid, its Fourier modes, and the transforms between the two."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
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

    def slopes(self, spectrum: Spectrum) -> Field:
        """One channel's derivative along each axis, were the domain 2π long."""
        return self.to_physical(self._slopes * spectrum)

    def complex_square(self, into: Sequence[Spectrum], out: Sequence[Spectrum]) -> Term:
        """The term u -> out[0] (a² - b²) + out[1] ab, where a = into[0] u and b = into[1] u."""
        into, out = ([*map(self.constant, factors)] for factors in (into, out))

        def term(spectrum: Spectrum) -> Spectrum:
            a, b = (self.to_physical(factor * spectrum) for factor in into)
            return out[0] * self.to_spectral(a * a - b * b) + out[1] * self.to_spectral(a * b)

        return term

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

    @cached_property
    def _slopes(self) -> Spectrum:
        return self.constant(1j * self.xp.concatenate(self.modes, axis=1))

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
        along_x, along_last = np.exp(phase * self._whole), np.exp(-phase * self._half)
        self._from_x = self.constant(along_x)
        self._to_x = self._from_x.conj().T.copy() / points
        # Along the last axis, real and imaginary parts are taken as neighbouring real numbers.
        self._to_last = self.constant(along_last).view(np.float32) / points
        along_last[:, 1:] *= 2
        both = self.constant([along_last, -1j * self._half * along_last])
        self._slopes_last = both.view(np.float32).mT.copy()
        self._from_last = self._slopes_last[0]
        self._slopes_x = self.constant([1j * self._whole * along_x, along_x])

    def to_physical(self, spectrum: Spectrum) -> Field:
        if self.dimensions == 2:
            spectrum = self._from_x @ spectrum
        return spectrum.view(np.float32) @ self._from_last

    def to_spectral(self, field: Field) -> Spectrum:
        spectrum = (field @ self._to_last).view(np.complex64)
        return self._to_x @ spectrum if self.dimensions == 2 else spectrum

    def slopes(self, spectrum: Spectrum) -> Field:
        if self.dimensions == 2:
            return (self._slopes_x @ spectrum).view(np.float32) @ self._slopes_last
        return spectrum.view(np.float32) @ self._slopes_last[1]


class FFTGrid(Grid):
    """FFTs, one axis at a time, so that the columns of dropped modes are skipped."""

    def __init__(self, points: int, dimensions: int, highest: int, threads: int) -> None:
        from scipy import fft  # Slow to import, and small grids do without it.

        super().__init__(points, dimensions, highest)
        self._real = partial(fft.rfft, norm="forward", workers=threads)
        self._inverse_real = partial(fft.irfft, n=points, norm="forward", workers=threads)
        self._complex = partial(fft.fft, overwrite_x=True, workers=threads)
        self._inverse = partial(fft.ifft, norm="forward", overwrite_x=True, workers=threads)

    def to_physical(self, spectrum: Spectrum) -> Field:
        if self.dimensions == 2:
            shape = (*spectrum.shape[:-2], self.points, self.points // 2 + 1)
            spectrum = self._padded(spectrum, np.zeros(shape, np.complex64))
            self._invert(spectrum[..., : self.highest + 1], axis=-2)
        return self._inverse_real(spectrum)

    def to_spectral(self, field: Field) -> Spectrum:
        spectrum = self._real(field)[..., : self.highest + 1]
        if self.dimensions == 2:
            spectrum = self._complex(spectrum, axis=-2, norm="forward")
        return self._cropped(spectrum)

    def complex_square(self, into: Sequence[Spectrum], out: Sequence[Spectrum]) -> Term:
        """Squares a + ib as one field. Shifted by `highest`, its modes lie in one block."""
        h, centred = self.highest, self._centred
        given, kept = slice(2 * h + 1), slice(h, 3 * h + 1)
        before = self.constant(centred(into[0]) + 1j * centred(into[1]))
        after = self.constant((centred(out[0]) - 0.5j * centred(out[1])) / (2 * self.points**2))

        def term(spectrum: Spectrum) -> Spectrum:
            field = np.zeros((*spectrum.shape[:2], self.points, self.points), np.complex64)
            np.multiply(before, centred(spectrum), out=field[..., given, given])
            self._invert(field[..., given], axis=-2)
            self._invert(field, axis=-1)
            field *= field
            field = after * self._complex(self._complex(field)[..., kept], axis=-2)[..., kept, :]
            real = field[..., h:] + field[..., ::-1, h::-1].conj()
            return np.concatenate([real[..., h:, :], real[..., :h, :]], axis=-2)

        return term

    def _invert(self, values: Spectrum, axis: int) -> None:
        result = self._inverse(values, axis=axis)
        if not np.may_share_memory(result, values):  # SciPy does not promise to work in place.
            values[:] = result

    def _centred(self, spectrum: Spectrum) -> Spectrum:
        """All the modes of a real plane, from -highest to highest along both axes."""
        h = self.highest
        whole = np.empty((*spectrum.shape[:-1], 2 * h + 1), spectrum.dtype)
        whole[..., h:, h:], whole[..., :h, h:] = spectrum[..., : h + 1, :], spectrum[..., -h:, :]
        np.conj(whole[..., ::-1, :h:-1], out=whole[..., :h])
        return whole
