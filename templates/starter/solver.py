"""A small solver to replace with your own: viscous Burgers on a periodic line.

u_t = viscosity * u_xx - u * u_x
"""

import numpy as np

POINTS = 64
FRAMES = 20
SUBSTEPS = 10
DT = 0.002


def simulate(point):
    """Yield each saved state as an array of shape (channels, *grid).

    `point` has a value for each name in the campaign's [space].
    """
    dx = 1 / POINTS
    x = np.arange(POINTS) * dx
    u = point["amplitude"] * np.sin(2 * np.pi * (x - point["shift"]))
    for _ in range(FRAMES):
        yield u[np.newaxis]
        for _ in range(SUBSTEPS):
            left, right = np.roll(u, 1), np.roll(u, -1)
            diffusion = point["viscosity"] * (left - 2 * u + right) / dx**2
            advection = (right**2 - left**2) / (4 * dx)
            u = u + DT * (diffusion - advection)
