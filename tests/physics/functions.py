"""What a user would write, and a solver that it describes."""

import numpy as np
import torch


def simulate(point):
    """u_t = 0.01 rate u_xx, half a unit of time apart."""
    wave = np.sin(2 * np.pi * (np.arange(16) / 16 + point["rate"]))
    for frame in range(6):
        yield {"u": 3 + wave * np.exp(-0.01 * point["rate"] * (2 * np.pi) ** 2 * 0.5 * frame)}


def heat(fields, point, d):
    return {"u": 0.01 * point["rate"] * d(fields["u"], 0, 0)}


def poisson(fields, point, positions, d):
    """Solved by rate sin(x) sin(y)."""
    u, (x, y) = fields["u"], positions
    return d(u, 0, 0) + d(u, 1, 1) + 2 * point["rate"] * torch.sin(x) * torch.sin(y)


def energy(fields):
    return fields["u"] ** 2


def steepness(fields, d):
    return d(fields["u"], 0) ** 2


def per_rate(point):
    return 1 / point["rate"]


def mistaken(fields):
    return fields["pressure"]
