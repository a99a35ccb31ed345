"""Users' solvers, as the text of their files."""

DECAY = """
import numpy as np

def frames(point, count=8):
    x = np.linspace(0, 1, 24)
    for time in range(count):
        yield (np.exp(-point["rate"] * time) * np.sin(np.pi * x))[None]

def simulate(point):
    yield from frames(point)
"""
RATE = {"space.rate": [0.0, 0.5]}


def decay_with(body):
    """The same solver, with another body for `simulate`."""
    return DECAY.replace("    yield from frames(point)\n", body)
