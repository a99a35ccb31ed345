"""A solver task for `scale`: a thousand workers in one process, whose simulations cost nothing.

Each has a real worker's three connections, and speaks the same protocol on them.
"""

import queue
import selectors
import socket
import sys
import threading
import time
from dataclasses import dataclass

import numpy as np

from ogas_hpc.domain import Address, Assignment, Credentials, encode
from ogas_hpc.domain import messages as m
from ogas_hpc.processes import lift_limits
from ogas_hpc.schedulers import current_task
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import frames
from ogas_hpc.transport.frames import HEADER, Kind
from ogas_hpc.transport.handshake import connect
from ogas_hpc.transport.switchboard import Closed, Peer, Switchboard

SHAPE = (1, 64)
FRAMES = np.random.default_rng(0).random((2, *SHAPE), np.float32)


@dataclass
class Worker:
    link: Peer
    assignment: Assignment | None = None
    data: socket.socket | None = None

    def stream(self) -> None:
        assert self.assignment
        assert self.data
        opening = encode(frames.Opening(self.assignment, SHAPE))
        opened = HEADER.pack(Kind.OPEN, 0, len(opening)) + opening
        self.data.sendall(opened + HEADER.pack(Kind.FINISH, 0, len(FRAMES)) + FRAMES.tobytes())

    def report(self) -> bool:
        """False once the buffer has hung up."""
        assert self.assignment
        assert self.data
        if verdict := self.data.recv(len(frames.KEPT)):
            self.link.send(m.Finished(self.assignment.attempt, len(FRAMES), seconds=1))
        return bool(verdict)


class Crowd:
    def __init__(self, credentials: Credentials, heartbeat: float) -> None:
        self._credentials = credentials
        self._workers: dict[Peer, Worker] = {}
        """By either of their control connections."""
        self._chores: queue.SimpleQueue[tuple[Peer, object]] = queue.SimpleQueue()
        heard = m.Command | frames.Welcome | frames.Goodbye
        self._board = Switchboard(heard, heartbeat, self._hear)
        self._verdicts = selectors.EpollSelector()
        threading.Thread(target=self._report, daemon=True).start()

    def serve(self, coordinator: Address, count: int) -> None:
        """Return once all are told to quit, or one is hung up on."""
        for slot in range(count):
            link = self._board.add(connect(coordinator, self._credentials))
            self._workers[link] = Worker(link)
            link.send(m.Hello("worker", current_task().id, slot))
            link.send(m.FrameShape(SHAPE))
        while count:
            peer, message = self._chores.get()
            worker = self._workers[peer]
            match message:
                case m.Order():
                    control = self._board.add(connect(message.address, self._credentials))
                    self._workers[control] = worker
                    control.send(frames.Hello(mpi=False))
                case frames.Welcome():
                    address = Address(coordinator.hosts, message.port)
                    worker.data = connect(address, self._credentials)
                    worker.data.sendall(message.ticket)
                    self._verdicts.register(worker.data, selectors.EVENT_READ, worker)
                    worker.stream()
                case m.Quit():
                    count -= 1
                case Closed():
                    return

    def _hear(self, peer: Peer, message: object) -> None:
        """Whatever waits for the other end is a chore, since this thread keeps the heartbeat."""
        worker = self._workers.get(peer)
        if worker and isinstance(message, m.Order):
            [worker.assignment] = message.assignments
            if worker.data:
                return worker.stream()
        return self._chores.put((peer, message))

    def _report(self) -> None:
        while all(key.data.report() for key, _ in self._verdicts.select()):
            pass


if __name__ == "__main__":
    lift_limits()
    directory = CampaignDirectory(sys.argv[1])
    while not (endpoint := directory.endpoint()):
        if directory.status().ended:
            sys.exit()
        time.sleep(0.1)
    cluster = directory.campaign.cluster
    crowd = Crowd(directory.credentials(endpoint.incarnation), cluster.heartbeat)
    crowd.serve(endpoint.address, cluster.solvers.workers_per_task)
