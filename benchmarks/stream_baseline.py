"""Melissa's way to stream: a pair per ZeroMQ message, a list under a lock, and `np.stack`."""

import random
import threading

import numpy as np
import zmq


class Sender:
    def __init__(self, port):
        self._socket = zmq.Context().socket(zmq.PUSH)
        self._socket.connect(f"tcp://127.0.0.1:{port}")

    def simulate(self, _simulation, unit, frames):
        # The solver may reuse its array, so each frame is copied. ZeroMQ then copies nothing.
        previous = None
        for frame in frames:
            if previous is not None:
                message = np.concatenate([previous.ravel(), frame.ravel(), unit], dtype=np.float32)
                self._socket.send(message, copy=False)
                previous = message[frame.size : 2 * frame.size]
            else:
                previous = frame.copy()

    def close(self):
        self._socket.context.destroy()


class Reservoir:
    """Lives in the trainer's process. When it is full, a random seen sample makes room."""

    def __init__(self, capacity):
        self._capacity = capacity
        self._seen, self._unseen = [], []
        self._received = 0
        self._changed = threading.Condition()
        self._socket = zmq.Context().socket(zmq.PULL)
        self.port = self._socket.bind_to_random_port("tcp://127.0.0.1")
        threading.Thread(target=self._receive, daemon=True).start()

    def draw(self, out):
        with self._changed:
            self._changed.wait_for(lambda: self._seen or self._unseen)
            samples = [self._pick() for _ in out]
            self._changed.notify_all()
        rows = out.reshape(len(out), -1)
        np.stack([sample[: rows.shape[1]] for sample in samples], out=rows)
        return out, np.stack([sample[rows.shape[1] :] for sample in samples])

    def wait_for(self, samples):
        with self._changed:
            self._changed.wait_for(lambda: self._received >= samples)

    def _receive(self):
        while True:
            sample = np.frombuffer(self._socket.recv(copy=False), np.float32)
            with self._changed:
                if len(self._seen) + len(self._unseen) >= self._capacity:
                    self._changed.wait_for(lambda: self._seen)
                    _take(self._seen, random.randrange(len(self._seen)))
                self._unseen.append(sample)
                self._received += 1
                self._changed.notify_all()

    def _pick(self):
        index = random.randrange(len(self._seen) + len(self._unseen))
        if index < len(self._seen):
            return self._seen[index]
        self._seen.append(_take(self._unseen, index - len(self._seen)))
        return self._seen[-1]


def _take(items, index):
    items[index], items[-1] = items[-1], items[index]
    return items.pop()
