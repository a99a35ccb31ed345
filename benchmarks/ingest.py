"""Bytes a second from a solver into a full buffer, against a bare socket copy.

One process sends and another receives, on loopback. The bare copy is `sendall` of each frame, and
`recv_into` all round as much shared memory as the buffer has. The ways take turns, and the fastest
round of each counts. A first round, not counted, faults the memory in.
"""

import itertools
import math
import mmap
import multiprocessing
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.rows import Row
from ogas_hpc.buffer import Buffer
from ogas_hpc.config import Campaign
from ogas_hpc.domain import TRAINING, Address, Array, Assignment, Attempt, Credentials
from ogas_hpc.transport import FrameSender, FrameServer

SHAPES = {
    "16 KiB": (1, 64, 64),
    "256 KiB": (1, 256, 256),
    "2 MiB": (2, 512, 512),
    "64 MiB": (4, 2048, 2048),
}
MEMORY = 2**29
"""Of the buffer, and the bytes in a round."""
FRAMES = 256
"""In a simulation, at most."""
ROUNDS = 5
HOST = "127.0.0.1"
CAMPAIGN = Campaign.model_validate(
    {"problem": {"solver": "kdv1d"}, "buffer": {"size": MEMORY}, "cluster": {"scheduler": "local"}}
)
Round = Callable[[], None]


def _buffer(parent: Connection, credentials: Credentials) -> None:
    buffer = Buffer(CAMPAIGN, nodes=1, seed=0, held_out=print)
    buffer.steps_spent()  # Nothing trains, so nothing may wait to be seen.
    with closing(FrameServer(buffer, HOST, credentials, CAMPAIGN.cluster)) as server:
        parent.send(server.port)
        parent.recv()


def _bare_receiver(parent: Connection, _: Credentials) -> None:
    memory = memoryview(mmap.mmap(-1, MEMORY))
    with socket.create_server((HOST, 0)) as listener:
        parent.send(listener.getsockname()[1])
        sender, _ = listener.accept()
    while sender.recv_into(memory, 0, socket.MSG_WAITALL):
        sender.sendall(b".")


def _start(stack: ExitStack, receiver: Callable, credentials: Credentials) -> int:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=receiver, args=(theirs, credentials), daemon=True
    )
    process.start()
    theirs.close()
    stack.callback(process.join)
    stack.callback(lambda: process.is_alive() and receiver is _buffer and ours.send(None))
    return ours.recv()


def _way(stack: ExitStack, name: str, frame: Array) -> Round:
    credentials, count = Credentials("ingest", secrets.token_bytes(32), 1), MEMORY // frame.nbytes
    port = _start(stack, _bare_receiver if name == "bare" else _buffer, credentials)
    if name == "bare":
        connection = stack.enter_context(socket.create_connection((HOST, port)))

        def copy() -> None:
            for _ in range(count):
                connection.sendall(frame)
            connection.recv(1)

        return copy
    sender = FrameSender(Address((HOST,), port), credentials, name, CAMPAIGN.cluster)
    stack.callback(sender.close)
    attempts = (Attempt(TRAINING, number, 1) for number in itertools.count())

    def simulate() -> None:
        for _ in range(math.ceil(count / FRAMES)):
            stream = sender.open(Assignment(next(attempts), np.zeros(4)), frame.shape)
            for _ in range(min(count, FRAMES)):
                stream.send(frame)
            stream.finish()

    return simulate


def _rate(send: Round) -> float:
    began = time.perf_counter()
    send()
    return MEMORY / (time.perf_counter() - began) / 1e9


def run() -> list[Row]:
    rows = []
    for size, shape in SHAPES.items():
        frame = np.random.default_rng(0).random(shape, np.float32)
        with ExitStack() as stack:
            ways = {name: _way(stack, name, frame) for name in ("bare", "socket", "mpi")}
            rounds = [[_rate(send) for send in ways.values()] for _ in range(ROUNDS + 1)]
        bare, *ours = np.max(rounds[1:], axis=0)
        for name, rate in zip(list(ways)[1:], ours, strict=True):
            rows.append(Row(f"ingest {size} {name}", rate, bare, rate / bare, 0.8, "GB/s"))
    return rows
