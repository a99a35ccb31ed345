"""Families of initial conditions: their parameters, and the state at a point."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogas_hpc.domain import Array, Parameter, Point, Real

TURN = 2 * math.pi


class Family(NamedTuple):
    parameters: dict[str, Parameter]
    state: Callable[[Point, Array], Array]
    """Takes a point and the positions x/L along an axis."""


def sines(scale: float) -> Family:
    def state(point: Point, x: Array) -> Array:
        waves = [point[f"a{m}"] * np.sin(TURN * m * x + point[f"phi{m}"]) for m in (1, 2)]
        return np.asarray(scale * np.sum(waves, axis=0, keepdims=True))

    amplitude, phase = Real(-1, 1), Real(0, TURN)
    return Family({"a1": amplitude, "phi1": phase, "a2": amplitude, "phi2": phase}, state)


def _fourier(point: Point, x: Array) -> Array:
    cutoff = math.floor(point["cutoff"])
    kx, ky = np.r_[: cutoff + 1, -cutoff:0][:, None], np.arange(cutoff + 1)
    amplitude, phase = (
        np.reshape(point[name][: kx.size * ky.size], (kx.size, ky.size))
        for name in ("amplitude", "phase")
    )
    taper = np.exp(-((np.hypot(kx, ky) / cutoff) ** point["taper"]))
    modes = amplitude * np.where(kx == 0, 1, 0.5) * taper * np.exp(1j * phase)
    field = (np.exp(1j * TURN * kx * x).T @ modes @ np.exp(1j * TURN * np.outer(ky, x))).real
    return np.asarray(field[None] / (np.abs(field).max() or 1))


FOURIER = Family(
    {
        "cutoff": Real(2, 8),
        "taper": Real(1, 10),
        "amplitude": Real(-1, 1, size=153),
        "phase": Real(0, TURN, size=153),
    },
    _fourier,
)

_BLOB = {
    "amplitude": (0, 1),
    "sigma_x": (0.07071, 0.1),
    "sigma_y": (0.07071, 0.1),
    "rho": (0, 0.1),
    "x": (0.2, 0.8),
    "y": (0.2, 0.8),
}


def _blobs(point: Point, x: Array) -> Array:
    def species(field: str) -> Array:
        amplitude, sigma_x, sigma_y, rho, centre_x, centre_y = (
            np.reshape(point[f"{field}_{name}"], (-1, 1, 1)) for name in _BLOB
        )
        a, b = (x[:, None] - centre_x) / sigma_x, (x - centre_y) / sigma_y
        blobs = amplitude * np.exp((2 * rho * a * b - a**2 - b**2) / (2 * (1 - rho**2)))
        return np.asarray(blobs.mean(axis=0))

    return np.stack([1 - species("u"), species("v")])


BLOBS = Family(
    {f"{field}_{name}": Real(*span, size=8) for field in "uv" for name, span in _BLOB.items()},
    _blobs,
)
