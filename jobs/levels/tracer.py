"""A tracer is flushed through uneven rock. The result is its concentration at the outlet, in time.

Two-point fluxes for the pressure and upwind transport, as in reservoir simulators.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solveh_banded

import ogas_hpc

MODES = np.array([(0, 1), (1, 1), (0, 2), (1, 2), (2, 1), (0, 3), (2, 2), (1, 3)])
REPORTS, PORE_VOLUMES = 64, 2.0


def simulate(point):
    n = point["cells"]
    waves = np.cos(np.pi * MODES[..., None] * (np.arange(n) + 0.5) / n)
    amplitudes = np.array(point["modes"]) / np.hypot(*MODES.T)
    k = np.exp((waves[:, 0].T * amplitudes) @ waves[:, 1])

    # Transmissibilities of the faces across x, with the inlet and the outlet, and across y.
    along = np.vstack([2 * k[:1], 2 / (1 / k[1:] + 1 / k[:-1]), 2 * k[-1:]])
    across = np.zeros((n, n + 1))
    across[:, 1:-1] = 2 / (1 / k[:, 1:] + 1 / k[:, :-1])
    bands, inlet = np.zeros((n + 1, n, n)), np.zeros((n, n))
    bands[0] = along[1:] + along[:-1] + across[:, 1:] + across[:, :-1]
    bands[1], bands[n], inlet[0] = -across[:, 1:], -along[1:], along[0]
    pressure = solveh_banded(bands.reshape(n + 1, -1), inlet.ravel(), lower=True).reshape(n, n)
    u = -along * np.diff(pressure, axis=0, prepend=1, append=0)
    v = -across * np.diff(pressure, axis=1, prepend=0, append=0)

    # What leaves each cell in one report, for its four neighbours, in cell volumes.
    leaving = np.maximum([u[1:], -u[:-1], v[:, 1:], -v[:, :-1]], 0).reshape(4, -1)
    scale = PORE_VOLUMES / REPORTS * n * n / u[0].sum()
    steps = int(np.ceil(scale * leaving.sum(0).max()))
    leaving *= scale / steps
    bands = np.vstack([1 - leaving.sum(0), leaving]).astype(np.float32)
    step = sparse.dia_array((bands, [0, -n, n, -1, 1]), shape=(n * n, n * n))
    tracer, curve = np.ones(n * n, np.float32), []
    for _ in range(REPORTS):
        for _ in range(steps):
            tracer = step @ tracer
        tracer[tracer < 1e-12] = 0  # Denormal numbers are slow.
        curve.append(tracer[-n:] @ u[-1])
    yield ogas_hpc.Frame({"concentration": np.array(curve) / u[-1].sum()})
