"""The two copies that any way of streaming over TCP must make, with no other work."""

import socket
import threading
import time

import numpy as np

_BLOCK = 2 * 2**20


def floor(frame: int, batch: int, draws: int, memory: int) -> float:
    """Microseconds of CPU for each sample: its share of a socket copy, and its gather."""
    held = np.ones(memory, np.uint8)
    sent = (batch + 1) * frame / (draws * batch)
    return 1e6 * (sent * _socket_seconds(held) / memory + _gather_seconds(held, frame, batch))


def _socket_seconds(held: np.ndarray) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender = socket.create_connection(listener.getsockname())
        receiver, _ = listener.accept()
    block, began = np.ones(_BLOCK, np.uint8), time.process_time()
    with sender, receiver:
        thread = threading.Thread(target=receiver.recv_into, args=(held, 0, socket.MSG_WAITALL))
        thread.start()
        for _ in range(len(held) // _BLOCK):
            sender.sendall(block)
        thread.join()
    return time.process_time() - began


def _gather_seconds(held: np.ndarray, frame: int, batch: int) -> float:
    frames, out = held.reshape(-1, frame), np.ones((batch, 2, frame), np.uint8)
    starts = np.random.default_rng(0).integers(len(frames) - 1, size=(2**30 // out.nbytes, batch))
    began = time.process_time()
    for windows in starts[..., None] + np.arange(2):
        frames.take(windows, axis=0, out=out, mode="clip")
    return (time.process_time() - began) / starts.size
