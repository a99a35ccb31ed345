"""Buffers to test, and frames that say where they came from."""

import socket

import numpy as np

from ogas_hpc.buffer import BatchReader, Buffer, RankServer
from ogas_hpc.config import Campaign
from ogas_hpc.domain import TRAINING, Assignment, Attempt

SHAPE = (2, 512)
FRAME = 4096


def campaign(size=64 * FRAME, window=3, tables=None, **buffer):
    return Campaign.model_validate(
        {
            "problem": {"solver": "a.py:run", "kind": "steady" if window == 1 else "transient"},
            "space": {"x": [0, 1]},
            "training": {"unroll": max(1, window - 1)},
            "buffer": {"size": size, "watermark": 1, **buffer},
            **(tables or {}),
        }
    )


def attempt(simulation, number=1, purpose=TRAINING):
    return Attempt(purpose, simulation, number)


def unit(simulation):
    return np.array([simulation / 1e6, 0.25])


def frames(of, start, count, shape=SHAPE):
    """Each frame starts with its simulation, attempt number and time, which the rest depends on."""
    times = np.arange(start, start + count)[:, None]
    values = (np.arange(np.prod(shape)) + 7 * times + 1000 * of.simulation).astype(np.float32)
    values[:, 0], values[:, 1], values[:, 2] = of.simulation, of.number, times[:, 0]
    return values.reshape(count, *shape)


def identify(windows, lengths, simulations, units):
    """Check every value of some windows, and return the attempt and first frame of each."""
    names = []
    for window, length, simulation, point in zip(windows, lengths, simulations, units, strict=True):
        _, number, start = map(int, window.flat[:3])
        of = attempt(int(simulation), number)
        expected = frames(of, start, length, window.shape[1:])
        assert np.array_equal(window, expected[np.minimum(np.arange(len(window)), length - 1)])
        assert np.array_equal(point, unit(simulation))
        names.append((of, start))
    return names


class Node:
    """A buffer with a rank attached."""

    def __init__(self, size=64 * FRAME, window=3, shape=SHAPE, nodes=1, **settings):
        self.window, self.shape, self.held_out = window, shape, []
        self.buffer = Buffer(
            campaign(size, window, **settings), nodes, 0, lambda *set_: self.held_out.append(set_)
        )
        self.socket, theirs = socket.socketpair()
        RankServer(self.buffer, [theirs])
        self.reader = BatchReader(self.socket)
        self._sent = {}

    def __del__(self):
        self.socket.close()

    def begin(self, of):
        return self.buffer.begin(Assignment(of, unit(of.simulation)), self.shape)

    def send(self, of, count=1, wanted=lambda: True):
        start = self._sent.get(of, 0)
        data = frames(of, start, count, self.shape).tobytes()
        if (offset := self.buffer.reserve(of, len(data), wanted)) is None:
            return False
        assert offset % 64 == 0
        self.buffer.memory[offset : offset + len(data)] = data
        self.buffer.publish(of, offset, count)
        self._sent[of] = start + count
        return True

    def simulate(self, of, blocks):
        assert self.begin(of)
        for count in blocks:
            assert self.send(of, count)
        assert self.buffer.finish(of)

    def draw(self, count, peek=False):
        out = np.empty((count, self.window, *self.shape), np.float32)
        if (batch := self.reader.draw(count, out, peek)) is None:
            return None
        self.reader.draw(0, out)  # The service has ended the lease by the time it answers.
        return identify(batch.windows, batch.lengths, batch.simulations, batch.units)

    def held(self):
        """Every window, as far as many uniform draws can tell."""
        return set(self.draw(20 * self.buffer.fill().windows, peek=True) or ())
