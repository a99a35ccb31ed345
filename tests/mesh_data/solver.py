"""A solver on meshes that differ in size. It needs only NumPy, as a user's interpreter may."""

import numpy as np

import ogas_hpc


def field(positions, speed, time):
    x, y = positions
    return np.stack([np.sin(3 * x - speed * time) + y, speed * x * y])


def mesh(points, seed=0):
    random = np.random.default_rng(seed)
    positions = random.random((points, 2))
    return {
        "positions": positions,
        "weights": 10 ** (-3 * positions[:, 0]),
        "features": {"depth": positions[:, 1], "normal": positions[:, ::-1]},
        "regions": {"wall": positions[:, 1] < 0.05, "first": [0, 1, 2]},
    }


def simulate(point):
    given = mesh(int(200 + 600 * point["speed"]))
    for step in range(4):
        u, p = field(given["positions"].T, point["speed"], step / 10)
        yield ogas_hpc.Frame({"u": u, "p": p}, time=step / 10, **({} if step % 2 else given))
