"""A Fisher-KPP front on a periodic line: u_t = diffusivity * u_xx + growth * u * (1 - u)."""

import numpy as np

from ogas_hpc import Frame


def simulate(point):
    x, dx, dt = np.arange(64) / 64, 1 / 64, 0.005
    u = np.exp(-(((x - point["centre"]) / 0.08) ** 2))
    for step in range(400):
        if step % 20 == 0:
            yield Frame({"density": u}, time=step * dt, units={"density": "1/m"})
        curvature = (np.roll(u, 1) - 2 * u + np.roll(u, -1)) / dx**2
        u = u + dt * (point["diffusivity"] * curvature + point["growth"] * u * (1 - u))
