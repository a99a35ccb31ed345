"""A periodic grid, its Fourier modes, and the transforms between the two."""

import math
from typing import Any, TypeAlias

import numpy as np

Field: TypeAlias = Any
"""Values of shape (simulation, channel, *grid): a NumPy array or, on a GPU, a tensor."""
Spectrum: TypeAlias = Any
"""The amplitudes of a field's kept modes: (simulation, channel, *modes)."""


def highest_mode(points: int, dealias: float) -> int:
    return math.floor(dealias * points / 2 - 1 + 1e-9)


class Grid:
    """Spectra hold the modes |m| <= `highest` alone, so dealiasing costs nothing and saves work."""

    xp: Any = np

    def __init__(self, points: int, dimensions: int, highest: int) -> None:
        self.points, self.dimensions, self.highest = points, dimensions, highest
        half = np.arange(highest + 1.0)
        whole = np.concatenate([half, -half[:0:-1]])[:points]
        axes = np.meshgrid(*[whole] * (dimensions - 1), half, indexing="ij")
        self.modes = [self.array(axis) for axis in axes]
        """The mode numbers along each axis, in double precision."""

    def array(self, values: Any) -> Any:
        return np.asarray(values)

    def numpy(self, values: Any) -> Any:
        return values

    def constant(self, values: Any) -> Spectrum:
        """Prepare a factor of spectra: products of like types are the quickest."""
        return self.xp.asarray(values, dtype=self.xp.complex64)

    def to_physical(self, spectrum: Spectrum) -> Field:
        from scipy import fft

        if self.dimensions == 2:
            padded = np.zeros((*spectrum.shape[:-2], self.points, self.highest + 1), np.complex64)
            padded[..., : self.highest + 1, :] = spectrum[..., : self.highest + 1, :]
            padded[..., -self.highest :, :] = spectrum[..., -self.highest :, :]
            spectrum = fft.ifft(padded, axis=-2, norm="forward", overwrite_x=True)
        return fft.irfft(spectrum, self.points, norm="forward")

    def to_spectral(self, field: Field) -> Spectrum:
        from scipy import fft

        spectrum = fft.rfft(field, norm="forward")[..., : self.highest + 1]
        if self.dimensions == 2:
            full = fft.fft(spectrum, axis=-2, norm="forward")
            kept = full[..., : self.highest + 1, :], full[..., -self.highest :, :]
            return np.concatenate(kept, axis=-2)
        return spectrum
