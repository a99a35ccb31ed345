"""A decaying wave that goes wrong, in five ways, where `strain` is high."""

import ctypes
import time

import numpy as np


def simulate(point):
    wave, strain = np.sin(np.linspace(0, np.pi, 32)), point["strain"]
    for step in range(8):
        u = wave * np.exp(-point["rate"] * step)
        if step == 5 and strain > 0.5:
            print(f"step {step}: the residual grows")
            if strain < 0.6:
                u *= 1e6
            elif strain < 0.7:
                u *= np.nan
            elif strain < 0.8:
                u = u[1:]
            elif strain < 0.9:
                time.sleep(1e6)
            else:
                ctypes.string_at(0)
        yield u[None]


def plausible(point, frame):
    assert abs(frame).max() <= 1, "the wave has grown"
